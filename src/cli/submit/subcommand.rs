//! The arguments of the subcommands that start a job.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::arguments::{
    AskArgs, AttachmentArgs, EditArgs, PursueArgs, RescueArgs, ReviewTargetArgs, RunArgs, SwarmArgs,
};
use crate::cli::output::{ReviewFormat, ReviewOutputArgs};
use crate::cli::post::create_no_pull_request_error;
use crate::cli::prompt::PromptArgs;
use crate::config::{DurationSetting, HostPattern, VariableGrant};
use crate::error::{Error, Result};
use crate::job::{Grants, JobKind};
use crate::plan::{NewJob, RequestKind};
use crate::review::ReviewMode;

#[derive(Args)]
pub struct SubmitArgs {
    #[command(flatten)]
    pub prompt: PromptArgs,
    #[command(flatten)]
    pub attachments: AttachmentArgs,
    #[command(flatten)]
    pub run: RunArgs,
    /// Print the job's id and return; the job continues
    #[arg(long)]
    pub background: bool,
    /// With --background: wait for the result, but let the job outlive this command
    #[arg(long)]
    pub wait: bool,
    /// Stop waiting after this long, with exit 124; the job continues
    #[arg(long, value_name = "DURATION")]
    pub detach_after: Option<DurationSetting>,
    /// Print the plan, with a review's estimated tokens, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Let the model fetch web pages and search the web
    #[arg(long)]
    web: bool,
    /// Let the model and its commands read this path too
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxArgs {
    /// Let commands reach the network
    #[arg(long)]
    network: bool,
    /// Let commands reach this host, such as pypi.org or *.npmjs.org, through a proxy
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostPattern>,
    /// Let commands reach this port on this machine
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    allow_port: Vec<u16>,
    /// Let the job write this directory, or use this socket
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<PathBuf>,
    /// Pass this environment variable to commands, or set it
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<VariableGrant>,
    /// Run commands without any sandbox
    #[arg(long)]
    no_sandbox: bool,
}

#[derive(Args)]
pub struct ReviewArgs {
    #[command(flatten)]
    target: ReviewTargetArgs,
    /// With --pr: publish the review on the pull request, with inline comments
    #[arg(long, conflicts_with = "background")]
    post: bool,
    #[command(flatten)]
    output: ReviewOutputArgs,
    #[command(flatten)]
    submit: SubmitArgs,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum JobSubcommand {
    /// Answer a question about the repository (read-only)
    #[command(
        after_help = "Examples:\n  kimi-companion ask 'Where are retries configured?'\n  kimi-companion ask -r 'And who calls that?'\n  pytest 2>&1 | kimi-companion ask 'Why does this fail?'\n  kimi-companion ask --file shot.png --file spec.md 'What differs?'\n  kimi-companion ask --schema routes.schema.json 'List the HTTP routes'"
    )]
    Ask {
        #[command(flatten)]
        ask: AskArgs,
        #[command(flatten)]
        submit: SubmitArgs,
    },
    /// Review a change (read-only); by default, what a pull request would contain
    #[command(
        after_help = "Examples:\n  kimi-companion review\n  kimi-companion review --staged --fail-on high\n  kimi-companion review --incremental --min-confidence 0.8 --no-recheck\n  kimi-companion review --pr 42 --post --format markdown\n  kimi-companion review --base main 'Look hardest at the locking'"
    )]
    Review(ReviewArgs),
    /// Argue against a change's design and assumptions (read-only)
    #[command(after_help = "Example:\n  kimi-companion challenge --base main 'Is a cache the right answer?'")]
    Challenge(ReviewArgs),
    /// Do a task in the working tree
    #[command(
        after_help = "Examples:\n  kimi-companion rescue --verify 'npm test' 'Fix the date parsing bug'\n  kimi-companion rescue --attempts 4 -m k3 -m k2 --verify 'npm test' 'Fix the flaky test'\n  kimi-companion rescue --from --worktree\n  kimi-companion rescue --from 3f9c1a7e --finding 1,3\n  kimi-companion rescue --with-conversation 'Finish this'"
    )]
    Rescue {
        #[command(flatten)]
        rescue: RescueArgs,
        #[command(flatten)]
        submit: SubmitArgs,
        #[command(flatten)]
        sandbox: SandboxArgs,
    },
    /// Work over many turns until a goal is met
    #[command(
        after_help = "Example:\n  kimi-companion pursue --turns 10 --verify 'make check' --background 'Port the tests to pytest'"
    )]
    Pursue {
        #[command(flatten)]
        pursue: PursueArgs,
        #[command(flatten)]
        submit: SubmitArgs,
        #[command(flatten)]
        sandbox: SandboxArgs,
    },
    /// Fan an objective out over parallel agents (read-only without --write)
    #[command(
        after_help = "Examples:\n  kimi-companion swarm --each 'src/**/*.rs' 'Find panics on user input'\n  kimi-companion swarm --write --cap 8 'Add type hints to each module'"
    )]
    Swarm {
        /// Edit a temporary worktree, and return a patch to apply
        #[arg(long)]
        write: bool,
        #[command(flatten)]
        swarm: SwarmArgs,
        #[command(flatten)]
        edit: EditArgs,
        #[command(flatten)]
        submit: SubmitArgs,
        #[command(flatten)]
        sandbox: SandboxArgs,
    },
    /// Continue a job's Kimi session, as a new job of the same kind
    #[command(
        after_help = "Examples:\n  kimi-companion resume\n  kimi-companion resume 'Now add tests'\n  kimi-companion resume 3f9c1a7e --network 'Try the install again'"
    )]
    Resume {
        /// The job, by any unique prefix of its id [default: the newest; without a prompt, the newest unfinished one]
        id: Option<String>,
        /// For a job that writes: the command that must pass, instead of the earlier one
        #[arg(long, value_name = "COMMAND")]
        verify: Option<String>,
        /// For a job with --attempts: continue only this one, such as 2
        #[arg(long, value_name = "K")]
        attempt: Option<usize>,
        #[command(flatten)]
        output: ReviewOutputArgs,
        #[command(flatten)]
        submit: SubmitArgs,
        #[command(flatten)]
        sandbox: SandboxArgs,
    },
}

pub struct ParsedSubcommand {
    pub kind: RequestKind,
    pub grants: Grants,
    pub args: SubmitArgs,
    pub review_output: ReviewOutputArgs,
    pub should_post: bool,
}

impl JobSubcommand {
    pub fn has_json_format(&self) -> bool {
        self.get_review_output().format == Some(ReviewFormat::Json)
    }

    fn get_review_output(&self) -> ReviewOutputArgs {
        match self {
            Self::Review(ReviewArgs { output, .. })
            | Self::Challenge(ReviewArgs { output, .. })
            | Self::Resume { output, .. } => *output,
            _ => ReviewOutputArgs::default(),
        }
    }

    /// `None` for `resume`.
    pub fn get_kind(&self) -> Option<JobKind> {
        Some(match self {
            Self::Ask { .. } => JobKind::Ask,
            Self::Review(_) => JobKind::Review,
            Self::Challenge(_) => JobKind::Challenge,
            Self::Rescue { .. } => JobKind::Rescue,
            Self::Pursue { .. } => JobKind::Pursue,
            Self::Swarm { write: false, .. } => JobKind::Swarm,
            Self::Swarm { write: true, .. } => JobKind::SwarmWrite,
            Self::Resume { .. } => return None,
        })
    }

    pub fn parse_arguments(self) -> Result<ParsedSubcommand> {
        let should_post = match &self {
            Self::Review(args) | Self::Challenge(args) if args.post => {
                args.target.is_pull_request().then_some(true).ok_or_else(create_no_pull_request_error)?
            }
            _ => false,
        };
        let (review_output, read_only) = (self.get_review_output(), SandboxArgs::default());
        let (kind, args, sandbox) = match self {
            Self::Ask { ask, submit } => (ask.into(), submit, read_only),
            Self::Review(args) => (args.target.into_request_kind(ReviewMode::Review)?, args.submit, read_only),
            Self::Challenge(args) => (args.target.into_request_kind(ReviewMode::Challenge)?, args.submit, read_only),
            Self::Rescue { rescue, submit, sandbox } => (rescue.into(), submit, sandbox),
            Self::Pursue { pursue, submit, sandbox } => (pursue.into(), submit, sandbox),
            Self::Swarm { write: true, swarm, edit, submit, sandbox } => {
                (RequestKind::New(NewJob::SwarmWrite { edit: edit.into(), swarm: swarm.into() }), submit, sandbox)
            }
            Self::Swarm { edit, sandbox, .. } if edit != EditArgs::default() || sandbox != read_only => {
                return Err(Error::usage("Those options are for a swarm that writes.").with_hint("Add --write."));
            }
            Self::Swarm { swarm, submit, .. } => (RequestKind::New(NewJob::Swarm(swarm.into())), submit, read_only),
            Self::Resume { id, verify, attempt, submit, sandbox, .. } => (
                RequestKind::Resume {
                    id_prefix: id.unwrap_or_default(),
                    verify_command: verify,
                    attempt_number: attempt,
                },
                submit,
                sandbox,
            ),
        };
        let SandboxArgs { network, allow_host, allow_port, allow_write, env, no_sandbox } = sandbox;
        let grants = Grants {
            web: args.web,
            allow_read: args.allow_read.clone(),
            network,
            allow_host,
            allow_port,
            allow_write,
            env,
            no_sandbox,
        };
        Ok(ParsedSubcommand { kind, grants, args, review_output, should_post })
    }
}
