//! The names of GPU models. Drivers, clouds and Slurm spell one model in many ways, such as `H100`,
//! `NVIDIA-H100-80GB-HBM3` and `nvidia_h100_80gb_hbm3`.

/// Words that do not tell one model from another.
const FILLERS: [&str; 6] = ["NVIDIA", "TESLA", "AMD", "INSTINCT", "MEGA", "SHARED"];
/// Chips that come only as PCIe cards, so that "PCIE" adds nothing to their names.
const CARDS_ONLY: [&str; 3] = ["T4", "A10", "L40S"];

/// What a name says about a GPU model, however the name is spelled.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GpuName {
    /// The part number in capitals: the chip, and then `-PCIE` or `-NVL` for a card. A chip alone is the SXM or OAM
    /// module.
    pub part: String,
    /// The GPU's memory, if the name states it.
    pub gigabytes: Option<u64>,
}

impl GpuName {
    /// Returns `None` if some word is not understood, since that word may be what sets the GPU model apart.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let (mut chip, mut form, mut gigabytes) = (None, None, None);
        for word in name.split([' ', '-', '_']).filter(|word| !word.is_empty()) {
            let size =
                word.trim_end_matches(['G', 'B']).parse().ok().filter(|size| (8..=1024).contains(size));
            match word {
                _ if FILLERS.contains(&word)
                    || ["SXM", "HBM", "OAM"].iter().any(|prefix| word.starts_with(prefix)) => {}
                "PCIE" | "NVL" => form = Some(word),
                _ if size.is_some() && chip.is_some() => gigabytes = size,
                _ if chip.is_none() => chip = Some(word),
                _ => return None,
            }
        }
        let chip = chip?;
        let part = match form {
            Some(form) if !CARDS_ONLY.contains(&chip) => format!("{chip}-{form}"),
            _ => chip.to_owned(),
        };
        Some(Self { part, gigabytes })
    }

    /// Whether this name stands for `gpu_model`. A name that states no memory matches the part with any memory.
    pub fn covers(&self, gpu_model: &Self) -> bool {
        self.part == gpu_model.part && (self.gigabytes.is_none() || self.gigabytes == gpu_model.gigabytes)
    }
}

/// Values that a user has given for GPU models, under any spelling of their names.
#[derive(Clone, Debug)]
pub(crate) struct ByGpuModel<T>(Vec<(String, Option<GpuName>, T)>);

impl<T> ByGpuModel<T> {
    /// The names, as the user wrote them.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(name, ..)| name)
    }

    /// The value for a GPU model, given as its name and that name parsed. An entry with the same spelling wins over one
    /// that only covers the GPU model, and among those an entry that states the memory wins.
    pub fn get(&self, gpu_model: &str, identity: Option<&GpuName>) -> Option<&T> {
        let spelled = self.0.iter().rfind(|(name, ..)| name.eq_ignore_ascii_case(gpu_model));
        spelled.map(|(.., value)| value).or_else(|| {
            let names = self.0.iter().filter_map(|(_, name, value)| Some((name.as_ref()?, value)));
            let covering = names.filter(|(name, _)| identity.is_some_and(|identity| name.covers(identity)));
            covering.max_by_key(|(name, _)| name.gigabytes).map(|(_, value)| value)
        })
    }
}

impl<T> FromIterator<(String, T)> for ByGpuModel<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(entries: I) -> Self {
        let parsed = entries.into_iter().map(|(name, value)| (name.clone(), GpuName::parse(&name), value));
        Self(parsed.collect())
    }
}
