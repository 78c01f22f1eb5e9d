//! Puts virtual paths in place of real ones in a tool's result.

use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::process::SHORT_PATH_START;
use crate::wire::{Json, Object};
use url::Url;

use super::mentions::{self, Form};
use super::strings::{self, Edits};
use super::virtual_path::{VirtualPath, is_file_uri};
use super::{ThreadTree, USER_DATA, WORKSPACE};

/// The most file checks for one result: this many for links and absolute paths, and as many again
/// for words that only look like paths, so that a long text of those cannot crowd out the others.
const MAX_CHECKS: usize = 2048;
/// File times come from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

impl ThreadTree {
    /// Gives the files of this tree that `result` names their paths under `virtual_prefix`.
    pub async fn translate(&self, result: &mut Object, virtual_prefix: &str) {
        // A long call has used the thread until now.
        self.usage.note(&self.name);
        let content = result.get("content").cloned();
        let content = content.filter(|content| mentions::are_possible(content.as_str()));
        let structured = result.get("structuredContent").cloned();
        let names_a_file = |it: &Json| it.mentions(&self.name) || it.mentions(SHORT_PATH_START);
        let structured = structured.filter(names_a_file);
        if content.is_none() && structured.is_none() {
            return;
        }
        let (tree, prefix) = (self.clone(), virtual_prefix.to_owned());
        let translated = tokio::task::spawn_blocking(move || {
            let mut translator = Translator::new(&tree, prefix)?;
            let content = content.and_then(|content| translator.content(&content));
            let structured = structured.and_then(|structured| {
                // A relative path in data is as likely to be an id, which must stay as it is.
                let mut rewrite = |json: &Json, needle| {
                    strings::rewrite_values(json, needle, |it| {
                        translator.text(it, &[Form::Absolute])
                    })
                };
                let by_name = rewrite(&structured, &tree.name);
                rewrite(by_name.as_ref().unwrap_or(&structured), SHORT_PATH_START).or(by_name)
            });
            Some([("content", content), ("structuredContent", structured)])
        });
        for (member, value) in translated.await.ok().flatten().into_iter().flatten() {
            if let Some(value) = value {
                result.set(member, value);
            }
        }
    }
}

struct Translator {
    /// Every way in which a server may write the start of a path into the tree.
    roots: Vec<String>,
    files: Files,
}

impl Translator {
    fn new(tree: &ThreadTree, prefix: String) -> Option<Self> {
        // A child sees its working directory resolved, and its variables as they were written.
        // Only the part above the thread is resolved: a symlink below it is the child's doing.
        let real_root = tree.usage.root().canonicalize().ok()?;
        let user_data = real_root.join(&*tree.name).join(USER_DATA);
        let mut roots = vec![
            SHORT_PATH_START.into(),
            format!("file://{SHORT_PATH_START}"),
        ];
        for directory in [&tree.user_data(), &user_data] {
            let path = format!("{}{MAIN_SEPARATOR}", directory.display());
            roots.extend([format!("file://{path}"), format!("file:{path}"), path]);
            roots.extend(Url::from_directory_path(directory).map(String::from));
        }
        let files = Files {
            user_data,
            prefix,
            call_began: tree.began - CLOCK_SLACK,
            certain: HashMap::new(),
            doubtful: HashMap::new(),
        };
        Some(Self { roots, files })
    }

    fn content(&mut self, content: &Json) -> Option<Json> {
        let mut edits = Edits::new(content);
        for block in content.array()? {
            if let Some((literal, text)) = self.block(&block) {
                edits.replace(literal.as_str(), &text);
            }
        }
        edits.finish()
    }

    /// The string to replace in a block, and its replacement.
    fn block(&mut self, block: &Json) -> Option<(Json, String)> {
        let block = block.object().ok()?;
        let link = match &*block.text("type")? {
            "text" => {
                let literal = block.get("text")?;
                let forms = [Form::Absolute, Form::Relative, Form::BareName];
                return Some((literal.clone(), self.text(&literal.text()?, &forms)?));
            }
            "resource_link" => block.get("uri")?.clone(),
            "resource" => block.object("resource")?.get("uri")?.clone(),
            _ => return None,
        };
        let translated = self.files.lookup(&link.text()?, Form::Absolute)?;
        Some((link, translated))
    }

    fn text(&mut self, text: &str, forms: &[Form]) -> Option<String> {
        mentions::rewrite(text, &self.roots, |piece, form| {
            forms
                .contains(&form)
                .then(|| self.files.lookup(piece, form))?
        })
    }
}

/// The file checks of one result, each made once.
struct Files {
    user_data: PathBuf,
    prefix: String,
    call_began: SystemTime,
    certain: HashMap<String, Option<String>>,
    doubtful: HashMap<String, Option<String>>,
}

impl Files {
    fn lookup(&mut self, piece: &str, form: Form) -> Option<String> {
        let checked = self.checked(form);
        if let Some(known) = checked.get(piece) {
            return known.clone();
        }
        if checked.len() >= MAX_CHECKS {
            return None;
        }
        let found = self.check(piece, form);
        self.checked(form).insert(piece.to_owned(), found.clone());
        found
    }

    fn checked(&mut self, form: Form) -> &mut HashMap<String, Option<String>> {
        match form {
            Form::Absolute => &mut self.certain,
            Form::Relative | Form::BareName => &mut self.doubtful,
        }
    }

    /// This only chooses a name. A file that is swapped afterwards is caught when it is read.
    fn check(&self, piece: &str, form: Form) -> Option<String> {
        let is_uri = is_file_uri(piece);
        let path = if is_uri {
            Url::parse(piece).ok()?.to_file_path().ok()?
        } else {
            self.user_data.join(WORKSPACE).join(piece)
        };
        let metadata = path.metadata().ok().filter(|it| it.is_file())?;
        // Prose is full of names such as `README.md`. Only one that this call wrote is a report.
        if form == Form::BareName && metadata.modified().ok()? < self.call_began {
            return None;
        }
        let real = path.canonicalize().ok()?;
        let relative = with_slashes(real.strip_prefix(&self.user_data).ok()?)?;
        let path = VirtualPath { relative, is_uri };
        path.names().is_some().then(|| path.spell(&self.prefix))
    }
}

fn with_slashes(path: &Path) -> Option<String> {
    Some(path.to_str()?.replace(MAIN_SEPARATOR, "/"))
}
