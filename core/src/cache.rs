//! Keeps compiled kernels on disk. Nothing depends on it: whatever goes wrong here is a miss.
//!
//! An entry is a file named by the 128-bit XXH3 hash of its key. It holds the XXH3 of that hash and the
//! binary, and then the binary. The checksum matters, since drivers crash on a truncated one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use anabranch_ir::Source;
use twox_hash::XxHash3_128;

use crate::env::{self, path};

const FOLDER: &str = "ANABRANCH_CACHE_DIR";
const LIMIT: &str = "ANABRANCH_CACHE_MIB";
const DEFAULT_LIMIT_MIB: u64 = 256;

/// Part of every key, so that a change to an entry's layout finds none of the old ones.
const FORMAT: &str = "anabranch kernel 2";

/// What the names of our files end in. No other file in the folder is ever touched.
const EXTENSION: &str = "anabranch-kernel";

type Hash = [u8; 16];

/// Where one compiled kernel is kept, if anywhere.
pub struct CacheEntry {
    cache: Option<Cache>,
    key: Hash,
}

struct Cache {
    folder: PathBuf,
    /// The most bytes that its entries have together.
    limit: u64,
}

impl Cache {
    fn from_environment() -> Option<Self> {
        let users = || {
            path("XDG_CACHE_HOME").or(path("LOCALAPPDATA")).or(Some(path("HOME")?.join(".cache")))
        };
        let folder = path(FOLDER).or_else(|| Some(users()?.join("anabranch")))?;
        let mib =
            env::number(LIMIT).inspect_err(|problem| env::warn(LIMIT, problem)).unwrap_or_default();
        let limit = mib.unwrap_or(DEFAULT_LIMIT_MIB).saturating_mul(1 << 20);
        (limit > 0).then_some(Self { folder, limit })
    }

    /// Removes the entries that have gone unused for longest, until the rest fit.
    fn trim(&self) -> io::Result<()> {
        let ours = |file: io::Result<fs::DirEntry>| {
            let path = file.ok()?.path();
            let about = path
                .extension()
                .filter(|it| *it == EXTENSION)
                .and_then(|_| path.metadata().ok())?;
            Some((about.modified().ok()?, about.len(), path))
        };
        let mut entries = Vec::from_iter(fs::read_dir(&self.folder)?.filter_map(ours));
        entries.sort_by_key(|(used, ..)| *used);
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            if kept + size <= self.limit {
                kept += size;
            } else {
                // Another process may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

impl CacheEntry {
    /// The entry for `source`. `context` is all else that its binary depends on: the options, the
    /// device and the driver. Source that includes other files depends on more, and is not kept.
    pub fn new(source: &Source, context: &[&str]) -> Self {
        let includes = |line: &str| {
            line.trim_start()
                .strip_prefix('#')
                .is_some_and(|it| it.trim_start().starts_with("include"))
        };
        let cache = Cache::from_environment().filter(|_| !source.text.lines().any(includes));
        Self::within(cache, source.text.as_bytes(), &[&[source.entry.as_str()], context].concat())
    }

    /// The entry for a kernel that a driver takes in a binary form.
    pub fn for_code(code: &[u8], context: &[&str]) -> Self {
        Self::within(Cache::from_environment(), code, context)
    }

    fn within(cache: Option<Cache>, code: &[u8], context: &[&str]) -> Self {
        let context = context.iter().map(|part| part.as_bytes());
        Self { cache, key: hash([FORMAT.as_bytes(), code].into_iter().chain(context)) }
    }

    fn path(&self, cache: &Cache, infix: &str) -> PathBuf {
        let name: String = self.key.iter().map(|byte| format!("{byte:02x}")).collect();
        cache.folder.join(format!("{name}{infix}.{EXTENSION}"))
    }

    /// What `load` makes of the kept binary; or else what `build` makes, whose binary is then kept.
    pub fn load_or_build<T, E>(
        &self,
        load: impl FnOnce(Vec<u8>) -> Option<T>,
        build: impl FnOnce() -> Result<(T, Option<Vec<u8>>), E>,
    ) -> Result<T, E> {
        if let Some(loaded) = self.read().and_then(load) {
            return Ok(loaded);
        }
        let (built, binary) = build()?;
        binary.inspect(|binary| self.write(binary));
        Ok(built)
    }

    /// The binary that was written for this key, if it is there and whole.
    fn read(&self) -> Option<Vec<u8>> {
        let path = self.path(self.cache.as_ref()?, "");
        let bytes = fs::read(&path).ok()?;
        let (checksum, binary) = bytes.split_first_chunk()?;
        (*checksum == hash([&self.key, binary])).then(|| {
            let _ = File::options()
                .append(true)
                .open(path)
                .and_then(|it| it.set_modified(SystemTime::now()));
            binary.to_vec()
        })
    }

    /// Keeps `binary`, if that can be done.
    fn write(&self, binary: &[u8]) {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let Some(cache) = &self.cache else { return };
        // A draft that a crash leaves behind has our extension too, and so is trimmed in time.
        let draft =
            self.path(cache, &format!("-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Relaxed)));
        let written = make_private_folder(&cache.folder).and_then(|()| {
            File::create_new(&draft)?.write_all(&[&hash([&self.key, binary]), binary].concat())?;
            fs::rename(&draft, self.path(cache, ""))
        });
        if let Err(error) = &written
            && path(FOLDER).is_some()
        {
            env::warn(
                FOLDER,
                &format!("names {:?}, which cannot be written: {error}", cache.folder),
            );
        }
        let _ = if written.is_ok() { cache.trim() } else { fs::remove_file(draft) };
    }
}

/// Each part goes in with its length, so that no two lists of parts give the same bytes.
fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let mut hasher = XxHash3_128::new();
    for part in parts {
        hasher.write(&part.len().to_le_bytes());
        hasher.write(part);
    }
    hasher.finish_128().to_le_bytes()
}

/// Entries are code that this user runs, so nobody else gets to write them.
fn make_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn entry(folder: &Path, text: &str, context: &[&str]) -> CacheEntry {
        let cache = Cache { folder: folder.to_owned(), limit: 1000 };
        CacheEntry::within(Some(cache), text.as_bytes(), context)
    }

    fn path(entry: &CacheEntry) -> PathBuf {
        entry.path(entry.cache.as_ref().unwrap(), "")
    }

    #[test]
    fn every_part_of_the_key_counts() {
        let folder = tempfile::tempdir().unwrap();
        entry(folder.path(), "a", &["bc", "d"]).write(b"binary");
        assert_eq!(entry(folder.path(), "a", &["bc", "d"]).read().unwrap(), b"binary");
        for (text, context) in [("x", ["bc", "d"]), ("a", ["bc", "x"]), ("a", ["b", "cd"])] {
            assert_eq!(entry(folder.path(), text, &context).read(), None);
        }
    }

    #[test]
    fn damaged_or_misplaced_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let [kept, other] = ["a", "b"].map(|text| entry(folder.path(), text, &[]));
        kept.write(b"binary");
        let whole = fs::read(path(&kept)).unwrap();
        fs::write(path(&other), &whole).unwrap();
        assert_eq!(other.read(), None);
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&whole[..at], &flipped] {
                fs::write(path(&kept), damaged).unwrap();
                assert_eq!(kept.read(), None);
            }
        }
    }

    #[test]
    fn longest_unused_goes_first_and_foreign_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let foreign = folder.path().join("notes.txt");
        fs::write(&foreign, [0; 5000]).unwrap();
        let entries = ["a", "b", "c", "d"].map(|text| entry(folder.path(), text, &[]));
        for (age, entry) in (1..).zip(&entries[..3]) {
            entry.write(&[0; 300]);
            let written = SystemTime::UNIX_EPOCH + Duration::from_secs(age);
            File::options().append(true).open(path(entry)).unwrap().set_modified(written).unwrap();
        }
        assert!(entries[0].read().is_some());
        entries[3].write(&[0; 300]);
        entry(folder.path(), "too large", &[]).write(&[0; 2000]);
        assert_eq!(
            entries.each_ref().map(|entry| entry.read().is_some()),
            [true, false, true, true]
        );
        assert!(foreign.exists());
    }

    #[test]
    fn source_that_includes_a_file_is_not_kept() {
        let source = Source {
            entry: "main".to_owned(),
            text: "\n  # include \"mine.h\"".to_owned(),
            ..Source::default()
        };
        assert!(CacheEntry::new(&source, &[]).cache.is_none());
    }
}
