//! Fits the figures to the screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::widgets::{self, Block, Borders, Row};

use super::figures::{Figures, Table};
use crate::terminal::escape;

/// A table's title and headings.
const TRIM: u16 = 2;
const GAP: u16 = 2;

/// `trouble` says why the figures are old.
pub(super) fn draw(frame: &mut Frame<'_>, figures: &Figures, trouble: Option<&str>) {
    let Figures { summary: [state, rates], tables } = figures;
    let [top, middle] =
        Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(frame.area());
    let second = match trouble {
        Some(trouble) => Line::from(escape(&format!("NOT LIVE: {trouble}"))).reversed(),
        None => Line::from(escape(rates)),
    };
    let first = Line::from(vec![escape(state).bold(), "  (q quits)".dim()]);
    frame.render_widget(Text::from(vec![first, second]), top);

    let heights = share(middle.height, tables.each_ref().map(|it| it.rows.len()));
    let areas: [Rect; 4] = Layout::vertical(heights.map(Constraint::Length)).areas(middle);
    tables.iter().zip(areas).for_each(|(table, area)| draw_table(frame, table, area));
}

/// Gives each table a row in turn, for as long as it has more and there is room.
fn share<const N: usize>(height: u16, rows: [usize; N]) -> [u16; N] {
    let mut heights = [TRIM; N];
    let turns = (0..usize::from(height)).flat_map(|row| (0..N).filter(move |&it| row < rows[it]));
    turns.take(usize::from(height.saturating_sub(TRIM * N as u16))).for_each(|it| heights[it] += 1);
    heights
}

/// Columns that do not fit are left out whole, so no number is ever cut. Only prose is.
fn draw_table(frame: &mut Frame<'_>, Table { title, headings, rows }: &Table, area: Rect) {
    let shown = rows.iter().take(area.height.saturating_sub(TRIM).into());
    let shown =
        Vec::from_iter(shown.map(|row| Vec::from_iter(row.iter().map(|cell| escape(cell)))));
    let mut room = area.width;
    let widths = headings.iter().enumerate().map_while(|(column, &heading)| {
        let cells = shown.iter().map(|row| &*row[column]).chain([heading]);
        let wanted = cells.map(|cell| Line::raw(cell).width()).max()?;
        let is_prose = heading == "MEANING" && usize::from(room) >= heading.len();
        let width =
            u16::try_from(wanted).ok().filter(|&it| it <= room).or(is_prose.then_some(room))?;
        room = room.saturating_sub(width + GAP);
        Some(width)
    });
    let widths = Vec::from_iter(widths);
    let title = match rows.len() - shown.len() {
        0 => format!("{title} "),
        _ => format!("{title}, {} of {} ", shown.len(), rows.len()),
    };
    let columns = widths.len();
    let table = widgets::Table::new(
        shown.into_iter().map(|row| Row::new(row.into_iter().take(columns))),
        widths,
    )
    .header(Row::new(headings[..columns].iter().copied()).bold())
    .column_spacing(GAP)
    .block(Block::new().borders(Borders::TOP).title(title));
    frame.render_widget(table, area);
}
