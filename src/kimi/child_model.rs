//! The `model` argument of AgentSwarm. With a `[secondary_model]` pool, Kimi accepts only the pool's models, and
//! requires the argument if there are several.

const INHERIT_MODEL: &str = "inherit";

pub enum ChildModelPool {
    Configured {
        aliases: Vec<String>,
        follows_main: bool,
    },
    /// The account's service may supply a pool, which is in no file that we read.
    Remote,
}

impl ChildModelPool {
    /// The job's own model if the pool allows it, or else the one that the lead `requested`, or the first.
    pub fn select_model<'a>(&'a self, job_alias: &'a str, requested: Option<&'a str>) -> Option<&'a str> {
        match self {
            Self::Remote => requested,
            Self::Configured { follows_main: true, .. } => Some(INHERIT_MODEL),
            Self::Configured { aliases, .. } => {
                let mut candidates = [job_alias].into_iter().chain(requested);
                let pooled = candidates.find(|candidate| aliases.iter().any(|alias| alias == candidate));
                pooled.or(aliases.first().map(String::as_str))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_model_precedes_the_leads_choice() {
        let pool = ChildModelPool::Configured { aliases: vec!["a".into(), "b".into()], follows_main: false };
        assert_eq!(pool.select_model("b", Some("a")), Some("b"));
        assert_eq!(pool.select_model("other", Some("b")), Some("b"));
        assert_eq!(pool.select_model("other", Some("unknown")), Some("a"));
        assert_eq!(ChildModelPool::Remote.select_model("a", Some("b")), Some("b"));
        assert_eq!(ChildModelPool::Remote.select_model("a", None), None);
    }
}
