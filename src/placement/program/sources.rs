//! The files that a program is made of, so that a sweep notices when one of them has changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use super::Program;

/// A larger file is not read as a script.
const SCRIPT_BYTES: u64 = 1 << 20;
/// The search for imported modules stops once it has found this many.
const MOST_MODULES: usize = 1000;

impl Program {
    /// The files that the program's command names, and their modules.
    pub fn files(&self) -> Vec<PathBuf> {
        self.named_files().chain(self.modules()).collect()
    }

    /// The folder of the last file that the command names, which is the script and not its interpreter.
    pub fn home(&self) -> PathBuf {
        let script = self.named_files().last().and_then(|script| script.canonicalize().ok());
        script.as_deref().and_then(Path::parent).map(Path::to_owned).unwrap_or_default()
    }

    /// The files that the program has said it uses, and those that its scripts seem to import.
    pub fn modules(&self) -> BTreeSet<PathBuf> {
        let mut modules = self.imported.get_or_init(|| imported_by(self.named_files())).clone();
        modules.extend(self.reported.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned());
        modules.extend(self.guest.iter().flat_map(|guest| guest.files()));
        modules
    }

    /// The words of the command that are files, and the script that a Python `-m MODULE` stands for.
    fn named_files(&self) -> impl Iterator<Item = PathBuf> {
        let modules =
            self.words.windows(2).filter(|pair| pair[0] == "-m").map(|pair| pair[1].replace('.', "/"));
        let scripts = modules.flat_map(|module| [format!("{module}.py"), format!("{module}/__main__.py")]);
        self.words.iter().cloned().chain(scripts).map(PathBuf::from).filter(|path| path.is_file())
    }
}

/// Guesses which files some scripts import, directly or not. In any language, a script names what it imports. So this
/// follows each file of the script's own type that lies beside it, or in a folder beside it, and whose name is a word
/// on a line that imports.
fn imported_by(scripts: impl Iterator<Item = PathBuf>) -> BTreeSet<PathBuf> {
    let scripts = Vec::from_iter(scripts.filter_map(|script| script.canonicalize().ok()));
    let mut found = BTreeSet::new();
    let mut pending = scripts.clone();
    while let Some(file) = pending.pop() {
        let (Some(extension), Some(text)) = (file.extension(), read_script(&file)) else { continue };
        let words = imported_words(&text);
        let is_named = |name: Option<&std::ffi::OsStr>| {
            name.and_then(|name| name.to_str()).is_some_and(|name| words.contains(name))
        };
        let mut folders =
            Vec::from_iter(scripts.iter().chain([&file]).filter_map(|it| it.parent().map(Path::to_owned)));
        let mut visited = BTreeSet::new();
        while let Some(folder) = folders.pop() {
            if !visited.insert(folder.clone()) {
                continue;
            }
            for entry in sorted_entries(&folder) {
                let is_package_root =
                    entry.file_stem().is_some_and(|stem| stem == "__init__" || stem == "index");
                if entry.is_dir() && !entry.is_symlink() && is_named(entry.file_name()) {
                    folders.push(entry);
                } else if entry.extension() == Some(extension)
                    && (is_named(entry.file_stem()) || (is_package_root && is_named(folder.file_name())))
                    && found.len() < MOST_MODULES
                    && !scripts.contains(&entry)
                    && found.insert(entry.clone())
                {
                    pending.push(entry);
                }
            }
        }
    }
    found
}

fn read_script(path: &Path) -> Option<String> {
    let is_script = path.metadata().is_ok_and(|found| found.is_file() && found.len() <= SCRIPT_BYTES);
    if is_script { fs::read_to_string(path).ok() } else { None }
}

/// The words of the lines that have one of the usual keywords for loading other code, or for saying where it lies.
fn imported_words(text: &str) -> BTreeSet<&str> {
    const KEYWORDS: [&str; 11] = [
        "path",
        "import",
        "import_module",
        "from",
        "require",
        "require_relative",
        "source",
        "include",
        "use",
        "using",
        "load",
    ];
    let words_of = |line| str::split(line, |c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let imports = text.lines().filter(|line| {
        line.trim_start().starts_with(". ") || words_of(line).any(|word| KEYWORDS.contains(&word))
    });
    imports.flat_map(words_of).collect()
}

fn sorted_entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
