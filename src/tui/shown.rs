//! What the terminal shows, to paint only what changes. It takes a third of the memory of a second ratatui buffer.

use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};

/// `None` for the rare cell that one narrow letter does not describe, which is painted in every frame.
#[derive(Default)]
pub struct Shown(Vec<Option<Glyph>>);

#[derive(Clone, Copy, PartialEq)]
struct Glyph(char, Color, Color, Modifier);

impl Glyph {
    fn of(cell: &Cell) -> Option<Self> {
        let mut letters = cell.symbol().chars();
        let letter = letters.next().filter(|_| letters.next().is_none())?;
        Some(Self(letter, cell.fg, cell.bg, cell.modifier))
    }
}

impl Shown {
    pub fn blank(area: Rect) -> Self {
        Self(vec![Glyph::of(&Cell::EMPTY); area.area() as usize])
    }

    /// The cells to paint, each with its column and row. `next` has the area that this was made for.
    pub fn update<'a>(&mut self, next: &'a Buffer) -> impl Iterator<Item = (u16, u16, &'a Cell)> {
        let mut covered_count = 0;
        self.0.iter_mut().zip(&next.content).enumerate().filter_map(move |(index, (shown, cell))| {
            if covered_count > 0 {
                (*shown, covered_count) = (None, covered_count - 1);
                return None;
            }
            let glyph = Glyph::of(cell);
            if glyph.is_some() && glyph == *shown {
                return None;
            }
            covered_count = cell.cell_width().saturating_sub(1);
            *shown = glyph.filter(|_| covered_count == 0);
            let (x, y) = next.pos_of(index);
            Some((x, y, cell))
        })
    }
}

#[cfg(test)]
mod tests {
    use ratatui::backend::{Backend, CrosstermBackend};

    use super::*;

    #[test]
    fn any_frame_replaces_any_other_on_a_terminal() {
        let lines = ["ab⣿d", "ab⡀e", "訓練", "a訓d", "a訓e", "e\u{301}bcd", "    "];
        for (first, second) in lines.into_iter().flat_map(|first| lines.map(|second| (first, second))) {
            let (mut shown, mut terminal) = (Shown::blank(Rect::new(0, 0, 4, 2)), vt100::Parser::default());
            for line in [first, second] {
                let mut bytes = Vec::new();
                let frame = Buffer::with_lines(["same", line]);
                CrosstermBackend::new(&mut bytes).draw(shown.update(&frame)).expect("a vector takes all");
                terminal.process(&bytes);
            }
            assert_eq!(terminal.screen().contents().trim_end(), format!("same\n{second}").trim_end(), "after {first}");
        }
    }

    #[test]
    fn only_what_changed_is_painted() {
        let mut shown = Shown::blank(Rect::new(0, 0, 4, 1));
        let mut columns = |line| Vec::from_iter(shown.update(&Buffer::with_lines([line])).map(|(x, ..)| x));
        assert_eq!([columns("a ⣿d"), columns("a ⣿d"), columns("a ⡀d")], [vec![0, 2, 3], vec![], vec![2]]);
    }
}
