//! Finds the other paths at which bind mounts show a directory tree.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::system;

/// One line of the mount table.
struct Mount<'a> {
    /// `MAJOR:MINOR`.
    device: &'a [u8],
    /// The path, within its file system, of the mounted directory or file.
    root: PathBuf,
    mount_point: PathBuf,
}

/// Returns the paths outside `directory` that resolve to it or to one of its descendants without a
/// symlink. The result is empty if the mount table is not available.
pub(crate) fn find_mount_aliases(directory: impl AsFd) -> Vec<Vec<u8>> {
    let Ok(table) = system::read_mount_table() else {
        return Vec::new();
    };
    let Ok(path) = system::read_fd_path(directory.as_fd()) else {
        return Vec::new();
    };
    find_aliases_in_table(&table, Path::new(OsStr::from_bytes(&path)))
        .into_iter()
        .map(|alias| alias.into_os_string().into_encoded_bytes())
        .collect()
}

fn find_aliases_in_table(table: &[u8], tree: &Path) -> Vec<PathBuf> {
    let lines = table.split(|&byte| byte == b'\n');
    let mounts: Vec<Mount> = lines.filter_map(parse_mount).collect();
    // Each subtree that is visible under `tree`, as a device and a path within its file system.
    let top_subtree = mounts
        .iter()
        .filter_map(|mount| Some((mount, tree.strip_prefix(&mount.mount_point).ok()?)))
        .max_by_key(|(mount, _)| mount.mount_point.as_os_str().len())
        .map(|(mount, relative_path)| (mount.device, mount.root.join(relative_path)));
    let nested_subtrees = mounts
        .iter()
        .filter(|mount| mount.mount_point.starts_with(tree) && mount.mount_point != tree)
        .map(|mount| (mount.device, mount.root.clone()));
    let mut aliases = Vec::new();
    for (device, subtree) in top_subtree.into_iter().chain(nested_subtrees) {
        for mount in mounts.iter().filter(|mount| mount.device == device) {
            if let Ok(relative_path) = subtree.strip_prefix(&mount.root) {
                let components = mount
                    .mount_point
                    .components()
                    .chain(relative_path.components());
                aliases.push(components.collect());
            } else if mount.root.starts_with(&subtree) {
                aliases.push(mount.mount_point.clone());
            }
        }
    }
    aliases.retain(|alias: &PathBuf| !alias.starts_with(tree));
    aliases.sort();
    aliases.dedup();
    aliases
}

fn parse_mount(line: &[u8]) -> Option<Mount<'_>> {
    let mut fields = line.split(|&byte| byte == b' ').skip(2);
    Some(Mount {
        device: fields.next()?,
        root: unescape_path(fields.next()?),
        mount_point: unescape_path(fields.next()?),
    })
}

/// The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
fn unescape_path(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, suffix) = part.split_at(part.len().min(3));
        let digits = str::from_utf8(digits).unwrap_or_default();
        path.extend(u8::from_str_radix(digits, 8));
        path.extend(suffix);
    }
    OsStr::from_bytes(&path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_mounts_into_and_out_of_a_tree() {
        let table = br"20 1 8:1 / / rw - ext4 /dev/sda1 rw
21 20 8:1 /src/my\040home /dst/mnt rw - ext4 /dev/sda1 rw
22 20 8:1 /dst/extra /src/view rw - ext4 /dev/sda1 rw
23 20 8:2 / /dst/disk rw - ext4 /dev/sda2 rw
24 20 8:1 /dst2 /unrelated rw - ext4 /dev/sda1 rw
";
        assert_eq!(
            find_aliases_in_table(table, Path::new("/dst")),
            [Path::new("/src/my home"), Path::new("/src/view")]
        );
        assert_eq!(
            find_aliases_in_table(table, Path::new("/dst/mnt/ann")),
            [Path::new("/src/my home/ann")]
        );
    }
}
