//! The binary embeds these folders, so a file that is added to one must bring a new build.

fn main() {
    println!("cargo::rerun-if-changed=web");
    println!("cargo::rerun-if-changed=migrations");
}
