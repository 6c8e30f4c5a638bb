//! Which job this process belongs to.

/// Where Slurm, PBS, LSF and Flux name the job.
const VARIABLES: [&str; 4] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];

/// The job's id in the batch system, if there is one.
pub fn job_id() -> Option<String> {
    VARIABLES.into_iter().find_map(|variable| std::env::var(variable).ok().filter(|id| !id.is_empty()))
}
