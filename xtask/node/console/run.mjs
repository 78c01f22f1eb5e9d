// Every capability of the console, in Chromium, against the real gateway.

import { join } from "node:path";
import { startIssuer, startWiki } from "../oauth-peers.mjs";
import * as access from "./access.mjs";
import { approveAndDeny } from "./approvals.mjs";
import { finish, Tab } from "./browser.mjs";
import * as comfort from "./comfort.mjs";
import * as editing from "./editing.mjs";
import { JOB, MARKUP } from "./odd-server.mjs";
import * as operating from "./operating.mjs";
import { DIRECTORY, realServer, startGateway, startTaskServer } from "./processes.mjs";
import { hundredsOfServers } from "./scale.mjs";
import * as servers from "./servers.mjs";
import * as work from "./work.mjs";

/**
 * @typedef {object} Scene
 * @property {Tab} tab Signed in, by the link.
 * @property {Awaited<ReturnType<typeof startGateway>>} gateway
 */

const ON_ONE_GATEWAY = [
  access.theLinkWorksOnce,
  servers.statesErrorsAndWarnings,
  servers.addEditSwitchAndRemove,
  servers.restartAndApprove,
  servers.disconnect,
  servers.removalSignsOut,
  work.searchAndTry,
  work.everyKindOfField,
  work.awkwardFieldsAndResults,
  work.markupStaysText,
  work.watchAnswerAndCancelTasks,
  work.stopATry,
  work.chartsAndRecentCalls,
  work.progressAndQuestions,
  comfort.keyboardAlone,
  comfort.darkAndNarrow,
  access.behindAPathPrefix,
  access.signOut,
];
const ON_THEIR_OWN = [
  access.inboundAuthAndSnippets,
  access.signOutWithALinkInAnotherTabOrNoGateway,
  access.connectFollowsTheGatewayAndCopiesOverPlainHttp,
  servers.readOnlyFileAndOutage,
  editing.aFirstServerFromPastedText,
  editing.twoTabsAndAnEditor,
  editing.entriesAsPeopleWriteThem,
  operating.onTwoReplicas,
  ...(process.platform === "linux" ? [operating.whatASandboxEnforces] : []),
  operating.aDownloadShowsUntilItEnds,
  approveAndDeny,
  hundredsOfServers,
];

/**
 * @param {(scene: Scene) => Promise<void>} story
 * @param {Scene} [scene]
 */
async function tell(story, scene) {
  const started = Date.now();
  try {
    await story(scene);
    scene?.tab.assertQuiet();
  } catch (cause) {
    throw new Error(`${story.name} failed`, { cause });
  }
  console.log(`ok ${story.name} (${Date.now() - started} ms)`);
}

try {
  const odd = { command: "node", args: [join(import.meta.dirname, "odd-server.mjs"), DIRECTORY] };
  const wiki = await startWiki((await startIssuer()).url);
  const mcpServers = {
    everything: realServer("everything"),
    ci: await startTaskServer(),
    wiki: { url: wiki.url, auth: "oauth" },
    odd: {
      ...odd,
      description: MARKUP,
      background_tools: ["ask"],
      task_toolsets: [{ name: MARKUP, ...JOB }],
      [MARKUP]: true,
    },
    curious: { ...odd, tools: { include: ["ask"] } },
    broken: { command: "sh", args: ["-c", "echo 'no database at db.example' >&2; exit 3"] },
    [MARKUP]: { ...odd, enabled: false },
    constructor: { ...odd, enabled: false },
  };
  const settings = {
    tasks: { poll_interval_seconds: 1 },
    guards: { changed_definitions: "withhold" },
  };
  const gateway = await startGateway(
    "main",
    { mcpServers, gateway: settings },
    { onTerminal: true },
  );
  const tab = await Tab.open(gateway.link);
  for (const story of ON_ONE_GATEWAY) {
    await tell(story, { tab, gateway });
  }
  // The tab goes first, or whatever it still has to load would be refused.
  await tab.close();
  gateway.stop();
  for (const story of ON_THEIR_OWN) {
    await tell(story);
  }
  await finish(0);
} catch (error) {
  console.error(error);
  await finish(1);
}
