//! The files that a patch in the `*** Begin Patch` format touches.

const UPDATE: &str = "*** Update File:";
const MOVE: &str = "*** Move to:";
const MARKERS: [&str; 4] = ["*** Add File:", "*** Delete File:", UPDATE, MOVE];

pub fn paths(patch: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    let mut in_update = false;
    for line in patch.lines() {
        // A header may be indented, except within an update, where a leading space marks the
        // file's own text.
        let line = if in_update { line } else { line.trim_start() };
        if let Some((marker, path)) = MARKERS
            .iter()
            .find_map(|marker| Some((*marker, line.strip_prefix(marker)?)))
        {
            in_update = matches!(marker, UPDATE | MOVE);
            paths.push(path.trim());
        }
    }
    paths
}
