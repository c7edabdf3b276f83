//! The real terminal: taking it over, painting what changed, and giving it back whatever happens.

use std::io::{self, BufWriter, Stdout, Write, stdout};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::Rect;

/// Clicks and the wheel. crossterm's own command also reports each movement, which would wake the program.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
/// For a terminal that does not know its size, as a serial line or a new container's.
const USUAL_SIZE: (u16, u16) = (80, 24);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    shown: Buffer,
    next: Buffer,
    uses_mouse: bool,
}

impl Terminal {
    pub fn open() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let (report, owner) = (std::panic::take_hook(), std::thread::current().id());
            std::panic::set_hook(Box::new(move |panic| {
                // The screen outlives the panic of a thread that reads one GPU.
                if std::thread::current().id() == owner {
                    give_back();
                }
                report(panic);
            }));
        });
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout()));
        let mut terminal = Self { backend, shown: Buffer::default(), next: Buffer::default(), uses_mouse: true };
        terminal.take()?;
        Ok(terminal)
    }

    /// Also after a shell has had the terminal. The next frame is painted whole.
    pub fn take(&mut self) -> io::Result<()> {
        // crossterm does nothing if it believes that the mode is still set.
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        self.shown = Buffer::default();
        queue!(self.backend, EnterAlternateScreen, cursor::Hide, EnableBracketedPaste)?;
        self.use_mouse(self.uses_mouse)
    }

    pub fn give_back(&mut self) {
        give_back();
    }

    pub fn use_mouse(&mut self, is_on: bool) -> io::Result<()> {
        self.uses_mouse = is_on;
        execute!(self.backend, Print(if is_on { MOUSE_ON } else { MOUSE_OFF }))
    }

    /// Through OSC 52, which also works over ssh.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.backend, CopyToClipboard::to_clipboard_from(text))
    }

    /// ratatui's own `Terminal` asks where the cursor is, and waits for an answer that the key reader takes.
    pub fn paint(&mut self, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        if !IS_TAKEN.load(Ordering::SeqCst) {
            return Ok(());
        }
        let (width, height) = terminal::size().ok().filter(|size| size.0 > 0 && size.1 > 0).unwrap_or(USUAL_SIZE);
        let area = Rect::new(0, 0, width, height);
        if self.shown.area != area {
            (self.shown, self.next) = (Buffer::empty(area), Buffer::empty(area));
            queue!(self.backend, Clear(ClearType::All))?;
        }
        self.next.reset();
        draw(&mut self.next);
        self.backend.draw(changes(&self.shown, &self.next).into_iter())?;
        std::mem::swap(&mut self.shown, &mut self.next);
        Write::flush(&mut self.backend)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

/// ratatui's own comparison measures every cell's width, which matters only at or just before a change.
fn changes<'a>(shown: &Buffer, next: &'a Buffer) -> Vec<(u16, u16, &'a Cell)> {
    let mut changes = Vec::new();
    for (index, (old, new)) in shown.content.iter().zip(&next.content).enumerate().filter(|(_, (old, new))| old != new)
    {
        if [old, new, &next.content[index.saturating_sub(1)]].iter().any(|cell| cell.cell_width() > 1) {
            return shown.diff(next);
        }
        let (x, y) = next.pos_of(index);
        changes.push((x, y, new));
    }
    changes
}

/// Errors are ignored: the terminal may be gone.
fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(stdout(), Print(MOUSE_OFF), DisableBracketedPaste, cursor::Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changes_are_ratatuis_with_wide_letters_or_without() {
        let frames =
            ["ab⣿d", "ab⡀e", "訓練", "a訓d", "a訓e", "❤️cd", "    "].map(|line| Buffer::with_lines(["same", line]));
        for (shown, next) in frames.iter().flat_map(|shown| frames.iter().map(move |next| (shown, next))) {
            assert_eq!(changes(shown, next), shown.diff(next));
        }
    }
}
