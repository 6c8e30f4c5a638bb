//! Holds the C header against the source that it is generated from.

use std::path::Path;

#[test]
fn the_header_is_what_the_source_generates() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/abi.rs")).generate().unwrap();
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    let header = root.join("include/adio_plugin.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    assert!(std::fs::read(&header).unwrap() == generated, "stale: run `UPDATE_HEADER=1 cargo test -p adio-plugin`");
}
