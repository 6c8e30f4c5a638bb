//! Horizontal bar charts in SVG.

use adio_core::log::printable;
use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

/// Told apart also by the colour-blind.
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115)];
const INK: RGBColor = RGBColor(40, 40, 40);
const GRID: RGBColor = RGBColor(225, 225, 225);
// In pixels.
const MARGIN: i32 = 16;
const HEAD: i32 = 92;
const FOOT: i32 = 48;
const BAR: i32 = 16;
const GAP: i32 = 10;
const PLOT: i32 = 560;
const LETTER: i32 = 8;
const VALUE: i32 = 7 * LETTER;

/// What the length of a bar means.
#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// An amount, from 0.
    Linear,
    /// A ratio, on a logarithmic axis. Bars start at 1.
    Ratio,
}

/// Groups of bars, with one bar in a group for each series.
#[derive(Debug)]
pub struct Chart {
    /// The heading.
    pub title: String,
    /// The line below it.
    pub subtitle: String,
    /// The text under the axis.
    pub unit: &'static str,
    /// The kind of axis.
    pub scale: Scale,
    /// The names in the legend, three at most.
    pub series: Vec<&'static str>,
    /// Each group's label and its positive values, with `None` where a series has no bar.
    pub groups: Vec<(String, Vec<Option<f64>>)>,
}

impl Chart {
    /// The chart as an SVG document.
    pub fn to_svg(&self) -> Result<String> {
        let width_of = |text: &str| printable(text).chars().count() as i32 * LETTER;
        let left = MARGIN + self.groups.iter().map(|(label, _)| width_of(label)).max().unwrap_or(0) + GAP;
        let bars = self.groups.iter().flat_map(|(_, values)| values).flatten().count() as i32;
        let bottom = HEAD + bars * BAR + self.groups.len() as i32 * GAP;
        let size = ((left + PLOT + VALUE).max(width_of(&self.subtitle)) + MARGIN, bottom + FOOT);
        let ticks = self.ticks();
        let [first, last] = [ticks[0], ticks[ticks.len() - 1]].map(|tick| self.scale.along(tick));
        let x_of = |value| left + ((self.scale.along(value) - first) / (last - first) * f64::from(PLOT)) as i32;
        let origin = x_of(self.scale.origin());

        let mut svg = String::new();
        let page = SVGBackend::with_string(&mut svg, (size.0 as u32, size.1 as u32)).into_drawing_area();
        let write = |text: &str, at, size: i32, anchor| {
            let style = ("sans-serif", size).into_font().color(&INK).pos(Pos::new(anchor, VPos::Center));
            page.draw_text(&printable(text), &style, at)
        };
        let rule = |x, colour: RGBColor| page.draw(&PathElement::new([(x, HEAD - GAP), (x, bottom)], colour));
        page.fill(&WHITE)?;
        write(&self.title, (MARGIN, 20), 21, HPos::Left)?;
        write(&self.subtitle, (MARGIN, 42), 15, HPos::Left)?;
        write(self.unit, (left + PLOT / 2, bottom + 32), 15, HPos::Center)?;

        let mut x = left;
        for (name, colour) in self.series.iter().zip(COLOURS) {
            page.draw(&Rectangle::new([(x, 62), (x + 12, 74)], colour.filled()))?;
            write(name, (x + 17, 68), 15, HPos::Left)?;
            x += width_of(name) + 24;
        }
        for &tick in &ticks {
            rule(x_of(tick), GRID)?;
            write(&tick.to_string(), (x_of(tick), bottom + 12), 14, HPos::Center)?;
        }
        let mut y = HEAD;
        for (label, values) in &self.groups {
            let top = y;
            for (value, colour) in values.iter().zip(COLOURS).filter_map(|(value, colour)| Some(((*value)?, colour))) {
                let (from, to) = (x_of(value).min(origin), x_of(value).max(origin));
                page.draw(&Rectangle::new([(from, y), (to + 1, y + BAR - 2)], colour.filled()))?;
                write(&three_digits(value), (to + 6, y + BAR / 2 - 1), 14, HPos::Left)?;
                y += BAR;
            }
            write(label, (left - GAP, (top + y) / 2 - 1), 15, HPos::Right)?;
            y += GAP;
        }
        rule(origin, INK)?;
        page.present()?;
        drop(page);
        Ok(svg)
    }

    /// At least two round values that span the origin and every bar.
    fn ticks(&self) -> Vec<f64> {
        let values = || self.groups.iter().flat_map(|(_, values)| values).flatten().copied();
        let (least, most) = (values().fold(1.0, f64::min), values().fold(2.0, f64::max));
        match self.scale {
            Scale::Ratio => (least.log2().floor() as i32..=most.log2().ceil() as i32).map(|n| 2f64.powi(n)).collect(),
            Scale::Linear => {
                let decade = 10f64.powf((most / 2.0).log10().floor());
                let step = [0.5, 1.0, 2.0].map(|n| n * decade).into_iter().find(|step| most / step <= 7.0);
                let step = step.unwrap_or(5.0 * decade);
                (0..=(most / step).ceil() as u32).map(|n| f64::from(n) * step).collect()
            }
        }
    }
}

impl Scale {
    fn origin(self) -> f64 {
        match self {
            Self::Linear => 0.0,
            Self::Ratio => 1.0,
        }
    }

    fn along(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Ratio => value.log2(),
        }
    }
}

/// `value` to three significant digits, or all of its whole part.
pub fn three_digits(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(scale: Scale, label: &str, values: &[f64]) -> Chart {
        let groups = values.iter().map(|&value| (label.to_owned(), vec![Some(value)])).collect();
        Chart { title: "title".into(), subtitle: String::new(), unit: "unit", scale, series: vec!["write"], groups }
    }

    #[test]
    fn the_axis_spans_every_bar() {
        assert_eq!(chart(Scale::Linear, "", &[3.0, 4100.0]).ticks(), [0.0, 1e3, 2e3, 3e3, 4e3, 5e3]);
        assert_eq!(chart(Scale::Ratio, "", &[0.4, 5.0]).ticks(), [0.25, 0.5, 1.0, 2.0, 4.0, 8.0]);
        assert_eq!(chart(Scale::Ratio, "", &[]).ticks(), [1.0, 2.0]);
    }

    #[test]
    fn a_label_stays_text() {
        let svg = chart(Scale::Linear, "<b>&\x1b", &[1.0]).to_svg().unwrap();
        assert!(svg.contains("&lt;b&gt;&amp;\\u{1b}"), "{svg}");
    }
}
