//! The flags that select the file types to copy and the metadata to preserve.

use crate::sync::arguments::error::Result;
use crate::sync::arguments::flag::{Flag, FlagValue, update_level};
use crate::sync::arguments::state::State;
use crate::sync::chmod::Chmod;
use crate::sync::error::{Cause, Error};

pub(super) const FLAGS: &[Flag] = &[
    Flag::switch("archive", |state, _| apply_archive(state))
        .short('a')
        .help("Copy recursively and preserve most metadata; equivalent to -rlptgoD"),
    Flag::switch("recursive", |state, is_enabled| {
        state.deferred.recursive = Some(is_enabled);
    })
    .short('r')
    .negatable()
    .help("Recurse into directories"),
    Flag::switch("dirs", |state, is_enabled| {
        state.deferred.directories = Some(is_enabled);
    })
    .short('d')
    .negatable()
    .help("Copy directories without recursing into them"),
    Flag::switch("relative", |state, is_enabled| {
        state.deferred.relative = Some(is_enabled);
    })
    .short('R')
    .negatable()
    .help("Recreate the full path of each source, or the part after /./, in DEST"),
    Flag::switch("no-implied-dirs", |state, _| {
        state.options.no_implied_directories = true
    })
    .aliases(&["no-i-d"])
    .help("With -R, do not copy the metadata of the parents in a source path"),
    Flag::switch("implied-dirs", |state, _| {
        state.options.no_implied_directories = false
    })
    .aliases(&["i-d"])
    .help("Cancel --no-implied-dirs"),
    Flag::switch("links", |state, is_enabled| {
        state.options.symlinks = is_enabled
    })
    .short('l')
    .negatable()
    .help("Copy symlinks as symlinks"),
    Flag::switch("copy-links", |state, is_enabled| {
        state.options.follow_symlinks = is_enabled
    })
    .short('L')
    .negatable()
    .help("Copy the file or directory that each symlink points to"),
    Flag::switch("copy-dirlinks", |state, is_enabled| {
        state.options.copy_directory_links = is_enabled
    })
    .short('k')
    .help("Copy each symlink to a directory as that directory"),
    Flag::switch("copy-unsafe-links", |state, is_enabled| {
        state.options.copy_unsafe_links = is_enabled
    })
    .help("Copy the target of each symlink that points outside the transfer"),
    Flag::switch("safe-links", |state, is_enabled| {
        state.options.safe_links = is_enabled
    })
    .help("Neither copy nor back up symlinks that point outside the transfer"),
    Flag::switch("insecure-links", |state, is_enabled| {
        state.options.insecure_links = is_enabled
    })
    .negatable()
    .help("On this host, follow other users' symlinks in DEST and in directory options"),
    Flag::switch("munge-links", |state, is_enabled| {
        state.options.munge_links = is_enabled
    })
    .negatable()
    .help("On this host, store symlinks in an unusable form, and restore them when sending"),
    Flag::switch("keep-dirlinks", |state, is_enabled| {
        state.options.keep_directory_links = is_enabled
    })
    .short('K')
    .negatable()
    .help("Follow symlinks to directories in the destination"),
    Flag::switch("hard-links", |state, is_enabled| {
        state.options.hard_links = is_enabled
    })
    .short('H')
    .negatable()
    .help("Preserve hard links"),
    Flag::switch("perms", |state, is_enabled| {
        state.options.permissions = is_enabled
    })
    .short('p')
    .negatable()
    .help("Preserve permissions"),
    Flag::switch("executability", |state, is_enabled| {
        state.options.executability = is_enabled
    })
    .short('E')
    .help("Preserve whether a file is executable, if -p is not given"),
    Flag::switch("times", |state, is_enabled| {
        state.options.times = is_enabled
    })
    .short('t')
    .negatable()
    .help("Preserve modification times"),
    Flag::switch("atimes", |state, is_enabled| {
        let options = &mut state.options;
        options.open_without_access_time |= is_enabled && options.access_times;
        options.access_times = is_enabled;
    })
    .short('U')
    .negatable()
    .help("Preserve access times; -UU implies --open-noatime"),
    Flag::switch("open-noatime", |state, is_enabled| {
        state.options.open_without_access_time = is_enabled
    })
    .negatable()
    .help("Do not change the access times of the files that are read"),
    Flag::switch("omit-dir-times", |state, is_enabled| {
        state.options.omit_directory_times = is_enabled
    })
    .short('O')
    .negatable()
    .help("Do not preserve the modification times of directories"),
    Flag::switch("omit-link-times", |state, is_enabled| {
        state.options.omit_symlink_times = is_enabled
    })
    .short('J')
    .negatable()
    .help("Do not preserve the modification times of symlinks"),
    Flag::switch("owner", |state, is_enabled| {
        state.options.owner = is_enabled
    })
    .short('o')
    .negatable()
    .help("Preserve owners (requires root)"),
    Flag::switch("group", |state, is_enabled| {
        state.options.group = is_enabled
    })
    .short('g')
    .negatable()
    .help("Preserve groups"),
    Flag::switch("numeric-ids", |state, is_enabled| {
        state.options.numeric_ids = is_enabled
    })
    .negatable()
    .help("Map owners and groups by numeric ID, not by name"),
    Flag::parsed_value("usermap", "FROM:TO,...", |state, value| {
        apply_id_map(state, value, false)
    })
    .help("Map owners by name, pattern, ID or range of IDs; implies -o"),
    Flag::parsed_value("groupmap", "FROM:TO,...", |state, value| {
        apply_id_map(state, value, true)
    })
    .help("Map groups by name, pattern, ID or range of IDs; implies -g"),
    Flag::switch("super", |state, is_enabled| {
        state.options.super_user = Some(is_enabled);
        state.options.fake_super = false;
    })
    .negatable()
    .help("Attempt to set owners and create devices, even if the receiver is not root"),
    Flag::switch("fake-super", |state, _| {
        state.options.super_user = None;
        state.options.fake_super = true;
    })
    .help("On this host, keep owners, devices and special modes in extended attributes"),
    Flag::switch("devices-and-specials", |state, is_enabled| {
        state.options.devices = is_enabled;
        state.options.specials = is_enabled;
    })
    .short('D')
    .negatable()
    .help("Copy device files and special files; equivalent to --devices --specials"),
    Flag::switch("devices", |state, is_enabled| {
        state.options.devices = is_enabled
    })
    .negatable()
    .help("Copy device files (requires root)"),
    Flag::switch("specials", |state, is_enabled| {
        state.options.specials = is_enabled
    })
    .negatable()
    .help("Copy named pipes and sockets"),
    Flag::switch("copy-devices", |state, is_enabled| {
        state.options.copy_devices = is_enabled
    })
    .help("Copy the content of each device as a regular file"),
    Flag::switch("xattrs", |state, is_enabled| {
        state.options.fake_super_xattrs = is_enabled && state.options.xattrs;
        state.options.xattrs = is_enabled;
    })
    .short('X')
    .negatable()
    .help("Preserve extended attributes; -XX includes those of --fake-super"),
    Flag::switch("acls", |state, is_enabled| {
        state.options.acls = is_enabled;
        state.options.permissions |= is_enabled;
    })
    .short('A')
    .negatable()
    .help("Preserve access control lists; implies -p"),
    Flag::switch("sparse", |state, is_enabled| {
        state.options.sparse = is_enabled;
        state.options.no_holes = !is_enabled;
    })
    .short('S')
    .negatable()
    .help("Write runs of zeros as holes"),
    Flag::switch("one-file-system", |state, is_enabled| {
        update_level(&mut state.options.one_file_system, is_enabled);
    })
    .short('x')
    .negatable()
    .help("Do not cross mount points; -xx also omits the mount point directories"),
    Flag::parsed_value("chmod", "MODES", apply_chmod)
        .help("Change the permissions of the copies, as in D755,F644 or go-w"),
    Flag::parsed_value("chown", "USER:GROUP", apply_chown)
        .help("Set the owner, the group or both on all copies"),
    Flag::switch("mkpath", |state, is_enabled| {
        state.options.make_path = is_enabled
    })
    .negatable()
    .help("Create the missing parent directories of the destination"),
];

fn apply_archive(state: &mut State) {
    state.deferred.archive = true;
    // `-a` cancels an earlier `--no-recursive`. Whether it implies `-r` depends on `--files-from`.
    if state.deferred.recursive == Some(false) {
        state.deferred.recursive = None;
    }
    let options = &mut state.options;
    options.symlinks = true;
    options.permissions = true;
    options.times = true;
    options.owner = true;
    options.group = true;
    options.devices = true;
    options.specials = true;
}

fn apply_chmod(state: &mut State, value: FlagValue) -> Result {
    let umask = (state.environment.read_umask)();
    let clauses = Chmod::parse(value.as_str(), umask)?;
    state.options.chmod.extend(clauses);
    Ok(())
}

/// A user implies `-o`, and a group implies `-g`.
fn apply_chown(state: &mut State, value: FlagValue) -> Result {
    let text = value.as_str();
    let (owner, group) = text.split_once(':').unwrap_or((text, ""));
    let options = &mut state.options;
    if !owner.is_empty() {
        check_unset(&options.user_map, "--chown", "--usermap")?;
        options.new_owner = Some(owner.to_owned());
        options.owner = true;
    }
    if !group.is_empty() {
        check_unset(&options.group_map, "--chown", "--groupmap")?;
        options.new_group = Some(group.to_owned());
        options.group = true;
    }
    Ok(())
}

/// Applies `--usermap`, which implies `-o`, or `--groupmap`, which implies `-g`.
fn apply_id_map(state: &mut State, value: FlagValue, is_group: bool) -> Result {
    let options = &mut state.options;
    let (flag, map, chown_id, is_preserved) = if is_group {
        (
            "--groupmap",
            &mut options.group_map,
            &options.new_group,
            &mut options.group,
        )
    } else {
        (
            "--usermap",
            &mut options.user_map,
            &options.new_owner,
            &mut options.owner,
        )
    };
    check_unset(chown_id, flag, "--chown")?;
    check_unset(map, flag, flag)?;
    let text = value
        .raw
        .to_str()
        .ok_or_else(|| value.build_error("UTF-8 text"))?;
    *map = Some(text.to_owned());
    *is_preserved = true;
    Ok(())
}

/// Rejects `flag` if `earlier_flag` has set `earlier_value`.
fn check_unset(earlier_value: &Option<String>, flag: &str, earlier_flag: &str) -> Result {
    if earlier_value.is_some() {
        let message = format!("{flag} conflicts with an earlier {earlier_flag}");
        return Err(Error::new(Cause::Usage, message).into());
    }
    Ok(())
}
