//! The tutorial's tests, commands and outputs, and the pictures in `docs/`.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a command line with the binary on its path: whether it succeeds, and what it prints.
pub fn shell(folder: &Path, command: &str) -> (bool, String) {
    let binary = Path::new(env!("CARGO_BIN_EXE_fenceline")).parent().unwrap().to_owned();
    let path =
        env::join_paths([binary].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let output =
        Command::new("sh").args(["-c", command]).current_dir(folder).env("PATH", path).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Whether lines fit a pattern in which `...` stands for any number of lines.
fn fits(pattern: &[&str], lines: &[&str]) -> bool {
    match pattern {
        [] => lines.is_empty(),
        ["...", rest @ ..] => (0..=lines.len()).any(|skipped| fits(rest, &lines[skipped..])),
        [first, rest @ ..] => lines.first() == Some(first) && fits(rest, &lines[1..]),
    }
}

#[test]
fn every_block_is_true() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut commands) = (folder.path(), 0);
    std::os::unix::fs::symlink(Path::new(ROOT).join("examples"), folder.join("examples")).unwrap();
    for block in include_str!("../../docs/tutorial.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("litmus", text) => {
                let file = format!("{}.litmus", text.split_whitespace().nth(1).unwrap());
                fs::write(folder.join(&file), text).unwrap();
                let (passes, output) = shell(folder, &format!("fenceline check {file}"));
                assert!(passes, "{output}");
            }
            ("cat", text) => {
                fs::write(folder.join(format!("{}.cat", text.split('"').nth(1).unwrap())), text).unwrap()
            }
            ("console", text) => {
                for session in format!("\n{text}").split("\n$ ").skip(1) {
                    let lines: Vec<&str> = session.lines().collect();
                    let (_, output) = shell(folder, lines[0]);
                    assert!(
                        fits(&lines[1..], &output.lines().collect::<Vec<_>>()),
                        "$ {}\n{output}",
                        lines[0]
                    );
                    commands += 1;
                }
            }
            (kind, _) => panic!("a block of kind `{kind}` is not checked"),
        }
    }
    assert!(commands >= 20);
}

#[test]
fn the_pictures_are_current() {
    for (file, command) in [
        ("message-passing.svg", "fenceline explain litmus/ptx/basics/message-passing.litmus --svg"),
        (
            "pipeline.svg",
            "sed 's/wait_group 1/wait_group 2/' examples/pipeline.ptx | fenceline explain - --grid 1 --arg tiles=4 --timeline",
        ),
    ] {
        let stored = fs::read_to_string(Path::new(ROOT).join("docs").join(file)).unwrap();
        assert!(shell(Path::new(ROOT), command).1 == stored, "run: {command} docs/{file}");
    }
}
