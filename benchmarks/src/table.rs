//! Tables that read well in a terminal and are also Markdown.

use adio_core::log::printable;

/// Lays `rows` out under `header`. The first `labels` columns are set left, and the figures after them right.
pub fn markdown(header: &[String], rows: &[Vec<String>], labels: usize) -> String {
    let clean = |row: &[String]| row.iter().map(|cell| printable(cell).replace('|', "\\|")).collect::<Vec<_>>();
    let mut lines: Vec<_> = std::iter::once(header).chain(rows.iter().map(Vec::as_slice)).map(clean).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).fold(2, usize::max);
    let widths: Vec<_> = (0..header.len()).map(width).collect();
    let rule = widths.iter().enumerate().map(|(column, &width)| {
        let end = if column < labels { "-" } else { ":" };
        format!("{end:->width$}")
    });
    lines.insert(1, rule.collect());

    let mut table = String::new();
    for line in lines {
        for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
            table += &if column < labels { format!("| {cell:<width$} ") } else { format!("| {cell:>width$} ") };
        }
        table += "|\n";
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_line_up_and_stay_text() {
        let row = |cells: [&str; 2]| cells.map(String::from).to_vec();
        let table = markdown(&row(["é", "MiB/s"]), &[row(["a|b\n", "7"])], 1);
        assert_eq!(table, "| é      | MiB/s |\n| ------ | ----: |\n| a\\|b\\n |     7 |\n");
    }
}
