//! Links the release binary with `layout.ld`.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let option = format!("-T{}/layout.ld", variable("CARGO_MANIFEST_DIR"));
    if variable("PROFILE") == "release" && links_with(&option) {
        println!("cargo::rustc-link-arg-bins={option}");
    }
}

/// Not every linker reads such a script, and the program is the same without it.
fn links_with(option: &str) -> bool {
    let (folder, flags) = (variable("OUT_DIR"), variable("CARGO_ENCODED_RUSTFLAGS"));
    let source = Path::new(&folder).join("probe.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--out-dir", &folder, "--target", &variable("TARGET"), &format!("-Clink-arg={option}")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(flags.split('\x1f').filter(|flag| !flag.is_empty())).stderr(Stdio::null());
    std::fs::write(&source, "fn main() {}").and_then(|()| rustc.status()).is_ok_and(|status| status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
