cargo init --quiet --lib --name calc --vcs none
cat >src/lib.rs <<'END'
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

#[test]
fn adds() {
    assert_eq!(itoa::Buffer::new().format(add(1, 2)), "3");
}
END
echo target >.gitignore
# The second crate is downloaded but not unpacked, so a job that adds it must write the registry.
cargo add --quiet itoa strsim
cargo fetch --quiet
cargo remove --quiet strsim
rm -rf "$HOME"/.cargo/registry/src/*/strsim-*
