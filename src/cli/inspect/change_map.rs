//! Renders the distribution of a delta's changes as one line of text.

use rollsync::internal::{ChangeMap, ChangeRegion};

const MAX_WIDTH: u64 = 60;
/// The symbol for each eighth of a region that changed, rounded up.
const CHANGE_SYMBOLS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub const LEGEND: &str = "· copied, ▁ to █ share changed, _ zeros";

pub fn render_map(change_map: &ChangeMap) -> String {
    let regions = change_map.split_into_regions(MAX_WIDTH);
    regions.map(select_symbol).collect()
}

fn select_symbol(region: ChangeRegion) -> char {
    match region.changed_bytes {
        0 if region.zero_bytes == region.len => '_',
        0 => '·',
        changed_bytes => {
            let index = (u128::from(changed_bytes) * 8 - 1) / u128::from(region.len);
            CHANGE_SYMBOLS[index as usize]
        }
    }
}
