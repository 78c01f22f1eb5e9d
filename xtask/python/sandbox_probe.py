"""An MCP server for the sandbox's tests. Its one tool evaluates Python where the server runs.

The result is the value as text, or the name of the error number with which it failed.
"""

import ctypes
import errno
import json
import mmap
import os
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

LIBC = ctypes.CDLL(None, use_errno=True)


def read(path: str) -> str:
    return Path(path).read_text()


def write(path: str, text: str = "new") -> str:
    Path(path).write_text(text)
    return read(path)


def sh(script: str) -> str:
    """What a shell, and so a grandchild, prints."""
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else "failed"


def connect(address: str | tuple[str, int]) -> str:
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as client:
        client.connect(address)
    return "connected"


def get(url: str) -> int:
    """The status of a request that follows the proxy variables."""
    try:
        return urllib.request.urlopen(url, timeout=30).status
    except urllib.error.HTTPError as error:
        return error.code


def syscall(number: int, *arguments: object) -> int:
    result = LIBC.syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def read_across_pages(path: str, before: int) -> str:
    """Reads a file whose name starts `before` the end of a page. No later page is readable."""
    page, name = mmap.PAGESIZE, path.encode() + b"\0"
    memory = mmap.mmap(-1, 2 * page)
    memory[page - before : page - before + len(name)] = name
    edge = ctypes.addressof(ctypes.c_char.from_buffer(memory, page))
    if len(name) <= before:
        LIBC.mprotect(ctypes.c_void_p(edge), page, 0)
    with open(LIBC.open(ctypes.c_void_p(edge - before), os.O_RDONLY)) as file:
        return file.read()


def evaluate(code: str) -> str:
    try:
        return str(eval(code))
    except OSError as error:
        return errno.errorcode.get(error.errno or 0) or repr(error)
    except Exception as error:
        return repr(error)


def result_of(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "probe", "version": str(os.getpid())}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": "run", "inputSchema": {"type": "object"}}]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": evaluate(params["arguments"]["code"])}]}
    return {}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        result = result_of(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
