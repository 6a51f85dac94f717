//! What macOS gives for `KERN_PROCARGS2`: the count of arguments, the program's path, padding, the
//! arguments, and then the environment. Pure, so that it is tested on any system.

/// The arguments and the environment, as the process's memory has them now.
pub fn parse(bytes: &[u8]) -> (Vec<String>, Vec<String>) {
    let Some((count, rest)) = bytes.split_first_chunk() else {
        return Default::default();
    };
    let words = rest
        .split(|&byte| byte == 0)
        .skip(1)
        .skip_while(|word| word.is_empty());
    let mut words = words.map(|word| String::from_utf8_lossy(word).into_owned());
    let arguments = words
        .by_ref()
        .take(u32::from_ne_bytes(*count) as usize)
        .collect();
    // A program that sets its title, or wipes a secret, leaves runs of zeroes that do not end the list.
    (arguments, words.filter(|word| !word.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_is_found_beyond_a_title_and_a_wiped_secret() {
        let text =
            b"/usr/local/bin/node\0\0\0claude\0\0\0\0\0BECKON_JOIN=\0\0\0\0HOME=/Users/dev\0";
        let (arguments, environment) = parse(&[&2_u32.to_ne_bytes()[..], text].concat());
        assert_eq!(arguments, ["claude", ""]);
        assert_eq!(environment, ["BECKON_JOIN=", "HOME=/Users/dev"]);
    }
}
