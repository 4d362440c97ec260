//! A scratch folder to run the command in, and what to ask of a run.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Folder {
        let folder = Folder::new();
        folder.write(name, contents);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn file_names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// `spelter run p.weld ARGUMENTS`, with `program` in `p.weld`.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        self.write("p.weld", program);
        self.spelter(&[&["run", "p.weld"], arguments].concat())
    }

    pub fn spelter(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spelter"));
        command.current_dir(&self.0).args(arguments);
        for setting in ["SPELTER_THREADS", "SPELTER_ISA", "SPELTER_MEMORY_LIMIT"] {
            command.env_remove(setting);
        }
        command
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(program, arguments))
    }

    /// Binds `value` to a parameter of type `ty`, and prints it as JSON.
    pub fn echo(&self, ty: &str, value: &str) -> Outcome {
        self.run(&format!("|x: {ty}| x"), &[&format!("x={value}"), "--json"])
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn prints(&self, expected: &str) {
        assert_eq!((self.code, self.stdout.trim_end()), (Some(0), expected), "{}", self.stderr);
    }

    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{}", self.stderr);
        assert!(self.stderr.contains(message), "expected {message:?} in {:?}", self.stderr);
    }

    /// A wrong program, argument or file.
    #[track_caller]
    pub fn is_refused(&self, message: &str) {
        self.fails(2, message);
    }
}
