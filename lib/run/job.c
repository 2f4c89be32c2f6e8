/* The rounds of a job, and the progress that is saved between them. */
#include "core/scratch.h"
#include "io/output/checkpoint.h"
#include "run/array_sink.h"
#include "run/driver.h"

#include <string.h>

/* Takers beyond the last are those of the next round. */
static tlrs_span batch_of(const tlrs_job *job, int64_t taker) {
    const int64_t total = job->problem->total,
                  first = tlrs_min(total,
                                   job->resumed + (job->round * job->takers + taker) * job->items);
    return (tlrs_span){first, tlrs_min(job->items, total - first)};
}

tlrs_span tlrs_job_batch(const tlrs_job *job) {
    return batch_of(job, job->taker);
}

tlrs_span tlrs_job_next_batch(const tlrs_job *job) {
    return batch_of(job, job->taker + job->takers);
}

tlrs_span tlrs_job_two_rounds(const tlrs_job *job) {
    const int64_t first = batch_of(job, 0).first;
    return (tlrs_span){first, batch_of(job, 2 * job->takers).first - first};
}

double tlrs_job_sum(const tlrs_job *job, double value) {
    value = job->loaded.group.rank == 0 ? value : 0;
    tlrs_ranks_sum(&job->context->ranks, &value, 1);
    return value;
}

void tlrs_job_report(const tlrs_job *job, double share, double residual) {
    const double before = (double)tlrs_job_units(job, batch_of(job, 0).first),
                 after = (double)tlrs_job_units(job, batch_of(job, job->takers).first);
    tlrs_report(job->context,
                (tlrs_progress){job->problem->unit, before + share * (after - before),
                                (double)tlrs_job_units(job, job->problem->total), residual});
}

double tlrs_job_tally(const tlrs_job *job, const tlrs_outcome *outcomes, int64_t count,
                      double *worst_residual) {
    tlrs_job_summary *summary = job->summary;
    double most[] = {(double)summary->iterations, *worst_residual}, unconverged = 0;
    for (const tlrs_outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
        most[0] = fmax(most[0], (double)outcome->iterations);
        most[1] = fmax(most[1], outcome->residual);
        unconverged += outcome->active;
    }
    tlrs_ranks_max(&job->context->ranks, most, 2);
    unconverged = tlrs_job_sum(job, unconverged);
    summary->iterations = (int64_t)most[0];
    summary->residual = *worst_residual = most[1];
    summary->converged = summary->converged && unconverged == 0;
    return unconverged;
}

void tlrs_job_peek_tallies(const tlrs_context *context, const tlrs_problem *problem) {
    tlrs_progress_note note = {0};
    tlrs_checkpoint_peek(context->checkpoint, &note, tlrs_progress_note_bytes(problem));
    tlrs_ranks_broadcast(&context->ranks, 0, &note, sizeof note);
    if (note.done > 0) memcpy(problem->tallies, note.tallies, (size_t)problem->tally_bytes);
}

/* Collective. */
static void resume(tlrs_job *job) {
    const tlrs_problem *problem = job->problem;
    tlrs_progress_note note = {.converged = true};
    while (
        tlrs_checkpoint_recall(job->context->checkpoint, &note, tlrs_progress_note_bytes(problem)))
        continue;
    tlrs_ranks_broadcast(&job->context->ranks, 0, &note, sizeof note);
    job->resumed = note.done;
    *job->summary = (tlrs_job_summary){.converged = note.converged,
                                       .iterations = note.iterations,
                                       .applications = note.applications,
                                       .residual = -1,
                                       .resumed = tlrs_layout_units(&problem->output, note.done)};
    if (note.done > 0 && problem->tallies)
        memcpy(problem->tallies, note.tallies, (size_t)problem->tally_bytes);
    tlrs_note_resumption(job->context, job->summary->resumed,
                         tlrs_layout_units(&problem->output, problem->total), problem->unit);
}

static tlrs_status save_progress(const tlrs_job *job, tlrs_error *err) {
    const tlrs_problem *problem = job->problem;
    tlrs_progress_note note = {.done = batch_of(job, job->takers).first,
                               .iterations = job->summary->iterations,
                               .applications = job->summary->applications,
                               .converged = job->summary->converged};
    if (problem->tallies) memcpy(note.tallies, problem->tallies, (size_t)problem->tally_bytes);
    return tlrs_output_queue_save(job->queue, &note, err);
}

static tlrs_status timed(tlrs_job *job, tlrs_work *work, tlrs_error *err) {
    const double start = tlrs_device_clock(job->device);
    TLRS_TRY(tlrs_job_agree(job, work(job->problem->state, job, err), err));
    job->summary->solve_seconds += tlrs_device_clock(job->device) - start;
    return TLRS_OK;
}

/* The spare memory is kept for the batches. */
static tlrs_status run_before_batches(tlrs_job *job, tlrs_set_up *make, tlrs_work *work,
                                      tlrs_error *err) {
    if (!work) return TLRS_OK;
    TLRS_SCRATCH(scratch);
    const double spare = job->spare_bytes;
    job->spare_bytes = 0;
    TLRS_TRY(tlrs_job_agree(job, make(scratch, job->problem->state, job, err), err));
    job->spare_bytes = spare;
    return timed(job, work, err);
}

/* The last round is not saved, so that every run has a round 0 in which to add the fields. */
static tlrs_status run_rounds(tlrs_pool *pool, tlrs_job *job, tlrs_error *err) {
    const tlrs_problem *problem = job->problem;
    TLRS_TRY(tlrs_job_agree(job, problem->steps.make(pool, problem->state, job, err), err));
    job->spare_bytes = tlrs_ranks_least(&job->context->ranks, job->spare_bytes);
    TLRS_TRY(tlrs_job_agree(job, tlrs_output_queue_make(pool, job, err), err));
    tlrs_job_report(job, 0, -1);
    for (; job->round < job->rounds; job->round++) {
        TLRS_TRY(timed(job, problem->steps.solve_batch, err));
        const bool last = job->round + 1 == job->rounds;
        TLRS_TRY(last ? tlrs_output_queue_flush(job->queue, err) : save_progress(job, err));
        if (last) tlrs_stop_ignore(job->context->ranks.stop);
        tlrs_job_report(job, 1, job->summary->residual);
    }
    job->summary->overlapped_steps = job->device->idle_steps;
    return TLRS_OK;
}

/* The sink is opened first, so that a folder that cannot be written costs no time. */
static tlrs_status run(tlrs_pool *pool, tlrs_job *job, tlrs_destination destination,
                       tlrs_error *err) {
    const tlrs_context *context = job->context;
    const tlrs_problem *problem = job->problem;
    TLRS_TRY(tlrs_job_agree(
        job, tlrs_layout_choose(&problem->output, job->options->fields, &job->left_out, err), err));
    if (context->ranks.rank > 0 || context->estimate || context->results)
        destination = (tlrs_destination){0};
    TLRS_TRY(tlrs_job_agree(
        job, tlrs_sink_open(pool, context, destination, &problem->output, &job->sink, err), err));
    TLRS_TRY(tlrs_job_agree(job, tlrs_array_sink_open(pool, job, err), err));
    resume(job);
    TLRS_TRY(tlrs_job_start(pool, job, err));
    if (context->estimate) return tlrs_job_estimate(job, err);
    TLRS_TRY(run_before_batches(job, problem->steps.make_review, problem->steps.review, err));
    job->summary->load_seconds += job->summary->solve_seconds;
    job->summary->solve_seconds = 0;
    TLRS_TRY(
        run_before_batches(job, problem->steps.make_preliminary, problem->steps.preliminary, err));
    TLRS_TRY(run_rounds(pool, job, err));
    TLRS_TRY(tlrs_array_sink_finish(job, err));
    if (problem->steps.finish)
        TLRS_TRY(tlrs_job_agree(job, problem->steps.finish(problem->state, job, err), err));
    return tlrs_job_agree(job, tlrs_sink_commit(&job->sink, err), err);
}

tlrs_status tlrs_job_run(const tlrs_context *context, const tlrs_job_options *options,
                         const tlrs_problem *problem, tlrs_destination destination,
                         tlrs_job_summary *summary, tlrs_error *err) {
    tlrs_pool pool = {0};
    tlrs_job job = {.context = context, .options = options, .problem = problem, .summary = summary};
    if (problem->tally_bytes > TLRS_MOST_TALLY_BYTES)
        return TLRS_FAIL(err, TLRS_EUSAGE, "a job can keep only %d bytes of tallies",
                         TLRS_MOST_TALLY_BYTES);
    return tlrs_pool_finish(&pool, run(&pool, &job, destination, err));
}
