//! The simplex search of Nelder and Mead, which needs no gradient, and so suits a loss that comes from a simulation.

/// Looks for the point with the least loss. The first simplex reaches `step` from `start` along each axis.
pub(super) fn minimise<const N: usize>(
    loss: impl Fn(&[f64; N]) -> f64,
    start: [f64; N],
    step: f64,
    rounds: usize,
) -> (f64, [f64; N]) {
    let scored = |point: [f64; N]| (loss(&point), point);
    let between = |from: [f64; N], to: [f64; N], part: f64| {
        scored(std::array::from_fn(|axis| from[axis] + part * (to[axis] - from[axis])))
    };
    let corner = |moved: usize| {
        scored(std::array::from_fn(|axis| start[axis] + if axis == moved { step } else { 0.0 }))
    };
    let mut corners = Vec::from_iter((0..=N).map(corner));
    for _ in 0..rounds {
        corners.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (best, second_worst, worst) = (corners[0], corners[N - 1], corners[N]);
        let centre = std::array::from_fn(|axis| {
            corners[..N].iter().map(|(_, point)| point[axis]).sum::<f64>() / N as f64
        });
        let reflected = between(centre, worst.1, -1.0);
        if reflected.0 < best.0 {
            let expanded = between(centre, worst.1, -2.0);
            corners[N] = if expanded.0 < reflected.0 { expanded } else { reflected };
        } else if reflected.0 < second_worst.0 {
            corners[N] = reflected;
        } else {
            match between(centre, worst.1, if reflected.0 < worst.0 { -0.5 } else { 0.5 }) {
                contracted if contracted.0 < reflected.0.min(worst.0) => corners[N] = contracted,
                _ => corners[1..].iter_mut().for_each(|corner| *corner = between(best.1, corner.1, 0.5)),
            }
        }
    }
    corners.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("a simplex has corners")
}

#[test]
fn the_search_follows_rosenbrocks_valley_to_its_floor() {
    let (_, [x, y]) =
        minimise(|&[x, y]| (1.0 - x) * (1.0 - x) + 100.0 * (y - x * x) * (y - x * x), [-1.2, 1.0], 0.5, 200);
    assert!((x - 1.0).abs() < 1e-4 && (y - 1.0).abs() < 1e-4, "{x} {y}");
}
