//! What a terminal needs: its width, text that cannot command it, and a progress bar that keeps
//! out of the way of results.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use spelter_table::execute::Progress;

/// The bar shows once the screen has been still for this long.
const PATIENCE: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);
const BAR_CELLS: usize = 30;

/// The columns of the terminal that stdout is, if it is one.
#[allow(unsafe_code)]
pub fn width() -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`, or else fails and writes nothing.
    let status = unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
    (status == 0).then_some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}

/// With escapes in the place of control characters, but for tabs and line feeds.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let is_harmful = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    if !text.contains(is_harmful) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::new();
    for letter in text.chars() {
        if is_harmful(letter) { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    Cow::Owned(shown)
}

/// Where results and the bar go while some work runs.
pub struct Screen {
    is_terminal: bool,
    state: Mutex<State>,
}

struct State {
    still_since: Instant,
    shows_bar: bool,
    is_mid_line: bool,
}

impl State {
    fn hide_bar(&mut self) {
        if std::mem::take(&mut self.shows_bar) {
            _ = io::stderr().write_all(b"\r\x1b[K");
        }
        self.still_since = Instant::now();
    }
}

impl Screen {
    /// Shows how far the queries of `work` have come, if they take long and stderr is a terminal.
    pub fn during<T>(work: impl FnOnce(&Screen) -> T) -> T {
        let state = State { still_since: Instant::now(), shows_bar: false, is_mid_line: false };
        let screen = &Screen { is_terminal: io::stdout().is_terminal(), state: Mutex::new(state) };
        if !io::stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|it| it == "dumb") {
            return work(screen);
        }
        let progress = &Progress::default();
        std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
                    screen.draw(progress.fraction());
                }
                screen.state().hide_bar();
            });
            progress.watch(|| work(screen))
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn draw(&self, fraction: f64) {
        let mut state = self.state();
        if state.still_since.elapsed() >= PATIENCE && !state.is_mid_line {
            let (percent, seconds) =
                ((fraction * 100.0).min(99.0) as u8, state.still_since.elapsed().as_secs());
            let bar = "█".repeat((fraction * BAR_CELLS as f64) as usize);
            _ = io::stderr().write_all(
                format!("\r{percent:3}% ▕{bar:BAR_CELLS$}▏ {seconds} s\x1b[K").as_bytes(),
            );
            state.shows_bar = true;
        }
    }

    /// Writes a line to stderr.
    pub fn tell(&self, line: &str) {
        let mut state = self.state();
        state.hide_bar();
        crate::tell(harmless(line));
    }
}

/// Writes to stdout. Each write has to be whole characters.
impl Write for &Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            io::stdout().write_all(bytes)?;
        } else if let Some(&last) = bytes.last() {
            let mut state = self.state();
            state.hide_bar();
            state.is_mid_line = last != b'\n';
            io::stdout().write_all(harmless(&String::from_utf8_lossy(bytes)).as_bytes())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
