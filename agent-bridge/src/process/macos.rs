//! Processes through `libproc` and `sysctl`.

use super::{Process, Stat};
use std::ffi::CStr;
use std::mem::{MaybeUninit, size_of, size_of_val};
use std::path::PathBuf;

/// More children than an agent has at once.
const MAX_CHILDREN: usize = 1024;
/// Above the system's limit on processes.
const MAX_PROCESSES: usize = 32 * 1024;
/// The system's limit on arguments and environment together.
const MAX_ARGUMENT_BYTES: usize = 1024 * 1024;

fn info(pid: u32) -> Option<libc::proc_bsdinfo> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the buffer is of the size given, and all zeroes is a valid value of this plain struct.
    unsafe {
        let written = libc::proc_pidinfo(pid as i32, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init())
    }
}

pub(super) fn stat(pid: u32) -> Option<Stat> {
    let info = info(pid)?;
    let start = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    Some(Stat {
        parent: info.pbi_ppid,
        start,
        zombie: info.pbi_status == libc::SZOMB,
        stopped: info.pbi_status == libc::SSTOP,
    })
}

pub fn children(pid: u32) -> Vec<u32> {
    let mut pids = [0_u32; MAX_CHILDREN];
    // SAFETY: the buffer is of the size given.
    let count = unsafe { libc::proc_listchildpids(pid as i32, pids.as_mut_ptr().cast(), size_of_val(&pids) as i32) };
    pids.into_iter().take(count.max(0) as usize).collect()
}

/// This user's processes.
pub fn own() -> Vec<u32> {
    let (mut pids, user) = (vec![0_u32; MAX_PROCESSES], rustix::process::geteuid().as_raw());
    // SAFETY: the buffer is of the size given.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(count.max(0) as usize);
    pids.retain(|&pid| info(pid).is_some_and(|info| info.pbi_uid == user));
    pids
}

pub fn cwd(pid: u32) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::proc_vnodepathinfo>::zeroed();
    let size = size_of::<libc::proc_vnodepathinfo>() as i32;
    // SAFETY: the buffer is of the size given, and all zeroes is a valid value of this plain struct.
    let info = unsafe {
        let written = libc::proc_pidinfo(pid as i32, libc::PROC_PIDVNODEPATHINFO, 0, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init())
    }?;
    let path = info.pvi_cdir.vip_path.iter().flatten().map(|&byte| byte as u8).take_while(|&byte| byte != 0);
    Some(String::from_utf8_lossy(&path.collect::<Vec<_>>()).into_owned().into())
}

/// Not known here.
pub fn output_size(_: u32) -> Option<u64> {
    None
}

/// Not known here.
pub fn bytes_written(_: u32) -> Option<u64> {
    None
}

pub fn command_line(pid: u32) -> Vec<String> {
    started_with(pid).0
}

pub(super) fn environment(pid: u32) -> Vec<String> {
    started_with(pid).1
}

/// Its arguments and its environment.
fn started_with(pid: u32) -> (Vec<String>, Vec<String>) {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32];
    let (mut bytes, mut len) = (vec![0_u8; MAX_ARGUMENT_BYTES], MAX_ARGUMENT_BYTES);
    // SAFETY: `name` has three items, `bytes` has `len`, and nothing is set.
    let failed =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &mut len, std::ptr::null_mut(), 0) };
    // The count of arguments, the program's path, padding, the arguments, and then the environment.
    let Some((count, rest)) = bytes[..len].split_first_chunk().filter(|_| failed == 0) else {
        return Default::default();
    };
    let words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    let mut words = words.map(|word| String::from_utf8_lossy(word).into_owned());
    let arguments = words.by_ref().take(u32::from_ne_bytes(*count) as usize).collect();
    (arguments, words.take_while(|word| !word.is_empty()).collect())
}

/// The terminal device that a process reads its keys from.
pub fn terminal(pid: u32) -> Option<PathBuf> {
    let device = info(pid)?.e_tdev as libc::dev_t;
    // SAFETY: `devname` gives null or a string in a static buffer, which is copied at once.
    let name = unsafe { libc::devname(device, libc::S_IFCHR).as_ref().map(|name| CStr::from_ptr(name).to_owned()) }?;
    Some(PathBuf::from("/dev").join(name.to_str().ok().filter(|name| name.starts_with("tty"))?))
}

/// Returns at once: exits are found by looking.
pub(super) async fn exit_notice(_: Process) {}
