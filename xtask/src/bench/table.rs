//! Figures against their targets, as Markdown.

use std::fmt;

#[derive(Default)]
pub(super) struct Table(Vec<String>);

/// A figure, and the most that it may be.
pub(super) struct Figure<'a> {
    pub(super) value: f64,
    pub(super) at_most: Option<f64>,
    pub(super) unit: &'a str,
}

impl Table {
    pub(super) fn add(&mut self, work: &str, figure: &Figure, detail: &str) {
        let Figure { value, unit, .. } = figure;
        let (target, verdict) = match figure.at_most {
            Some(most) if *value <= most => (format!("≤ {most}"), "met"),
            Some(most) => (format!("≤ {most}"), "**missed**"),
            None => (String::new(), ""),
        };
        eprintln!("{work}: {value:.2} {unit}");
        let row = format!("| {work} | {value:.2} {unit} | {target} | {verdict} | {detail} |");
        self.0.push(row);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "| Work | Figure | Target | Verdict | Detail |")?;
        writeln!(formatter, "|---|--:|--:|---|---|")?;
        let mut rows = self.0.iter();
        rows.try_for_each(|row| writeln!(formatter, "{row}"))
    }
}

/// There must be at least one value.
pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_is_the_middle_value_or_halfway_between_two() {
        assert_eq!(median([9.0, 1.0, 2.0]), 2.0);
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), 3.0);
    }

    #[test]
    fn a_figure_that_is_no_number_misses_its_target() {
        let mut table = Table::default();
        for value in [2.5, 2.51, f64::NAN] {
            let (at_most, unit) = (Some(2.5), "times");
            let figure = Figure {
                value,
                at_most,
                unit,
            };
            table.add("work", &figure, "");
        }
        let missed: Vec<_> = table.0.iter().map(|row| row.contains("missed")).collect();
        assert_eq!(missed, [false, true, true]);
    }
}
