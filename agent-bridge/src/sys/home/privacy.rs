//! Whether a folder is the user's alone. Whoever else could write to it could pose as the daemon, or switch the
//! guards off.

use std::ffi::CStr;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

const GROUP_WRITES: u32 = 0o020;
const ANYONE_WRITES: u32 = 0o002;
/// For one user's or group's entry. A group that needs more has members.
const ENTRY_BYTES: usize = 4096;

/// Makes a folder, or accepts one that is private.
pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    require_private(path)
}

/// Fails with the cause and the fix for a folder that another user can write to.
pub fn require_private(path: &Path) -> io::Result<()> {
    let folder = fs::metadata(path)?;
    let user = rustix::process::geteuid().as_raw();
    let refuse = |fix: &str| {
        Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("another user owns it or can write to it; {fix}"),
        ))
    };
    if folder.uid() != user {
        return refuse("set BECKON_HOME to a folder of your own");
    }
    if folder.mode() & (GROUP_WRITES | ANYONE_WRITES) == 0 {
        return Ok(());
    }
    // Debian and Fedora give each user a group of their own and a umask of 002, so `mkdir` makes such a folder.
    if folder.mode() & ANYONE_WRITES == 0 && is_private_group(user, folder.gid()) {
        return fs::set_permissions(
            path,
            Permissions::from_mode(folder.mode() & 0o7777 & !GROUP_WRITES),
        );
    }
    refuse(&format!(
        "check what is in it, and run `chmod 700 {}`",
        path.display()
    ))
}

/// The user's main group, if it has the user's name and lists nobody else. Root's never is: containers put other
/// users in it.
fn is_private_group(user: u32, group: u32) -> bool {
    let mut user_text = vec![0; ENTRY_BYTES];
    let mut group_text = vec![0; ENTRY_BYTES];
    // SAFETY: both entries are plain data, and are read only once found. Their strings and their list, which ends
    // in a null pointer, then lie in the two buffers, which outlive them.
    unsafe {
        let (mut account, mut entry): (libc::passwd, libc::group) =
            (std::mem::zeroed(), std::mem::zeroed());
        let mut found_account = std::ptr::null_mut();
        let mut found_entry = std::ptr::null_mut();
        libc::getpwuid_r(
            user,
            &mut account,
            user_text.as_mut_ptr(),
            ENTRY_BYTES,
            &mut found_account,
        );
        libc::getgrgid_r(
            group,
            &mut entry,
            group_text.as_mut_ptr(),
            ENTRY_BYTES,
            &mut found_entry,
        );
        if group == 0 || found_account.is_null() || found_entry.is_null() || account.pw_gid != group
        {
            return false;
        }
        let is_own_name = |name| CStr::from_ptr(name) == CStr::from_ptr(account.pw_name);
        let mut members = (0..)
            .map(|at| entry.gr_mem.add(at).read_unaligned())
            .take_while(|name| !name.is_null());
        is_own_name(entry.gr_name) && members.all(|name| is_own_name(name))
    }
}
