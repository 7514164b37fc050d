//! Bars as SVG, readable on a light or a dark page.

use std::fmt::Write;

/// Each group is a piece of work, with each product's calls a second. It has a scale of its own.
pub fn bars(groups: &[(&str, Vec<(String, f64)>)]) -> String {
    let (mut body, mut y) = (String::new(), 0);
    for (work, products) in groups {
        y += 28;
        let _ = writeln!(
            body,
            r#"<text x="12" y="{y}" font-weight="600">{work}</text>"#
        );
        let longest = products.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
        for (product, rate) in products {
            y += 20;
            let (width, top) = ((rate / longest * 440.0).ceil(), y - 12);
            let fill = if product == "Leasehold" {
                "#2563eb"
            } else {
                "#9ca3af"
            };
            let _ = writeln!(
                body,
                r#"<text x="12" y="{y}">{product}</text><rect x="90" y="{top}" width="{width}" height="15" rx="2" fill="{fill}"/><text x="{}" y="{y}">{rate:.0} calls/s</text>"#,
                width + 96.0
            );
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"640\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#111827\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#fff\"/>\n{body}</svg>\n",
        y + 16
    )
}
