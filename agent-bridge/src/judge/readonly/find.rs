//! `find`, with tests and printing only, and never through links.

use super::args::Arg;
use super::project::Folder;
use super::{Proof, doubt};
use crate::judge::shell::flags::listed;

const ALONE: &str = "( ) ! , -not -a -and -o -or -print -print0 -ls -prune -quit -empty -depth -xdev -mount -true \
    -false -readable -writable -executable -daystart";
const WITH_TEXT: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -type \
    -maxdepth -mindepth -size -mtime -mmin -atime -amin -ctime -cmin -newermt -perm -user -group -links -printf";
const WITH_PATH: &str = "-newer -samefile";

pub fn prove(args: &[Arg], folder: &Folder) -> Proof {
    let mut args = args.iter().peekable();
    args.next_if(|arg| arg.text == "-P");
    while let Some(start) =
        args.next_if(|arg| !arg.text.starts_with('-') && !listed("( !", &arg.text))
    {
        folder.name(&start.text)?;
    }
    while let Some(arg) = args.next() {
        let test = arg.plain()?;
        if listed(WITH_TEXT, test) || listed(WITH_PATH, test) {
            let value = args.next().map_or(Ok(""), Arg::plain)?;
            if listed(WITH_PATH, test) {
                folder.name(value)?;
            }
        } else if !listed(ALONE, test) {
            return doubt(format!("`find {test}` is not known to be read-only"));
        }
    }
    Ok(())
}
