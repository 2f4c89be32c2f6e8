#include "survey/regular/regular.h"

#include <inttypes.h>

/* The least share of the spanned pairs that must be known, with infill and without. */
static const double LEAST_FILLABLE = 0.2, LEAST_KNOWN = 0.01;
static const double MOST_DEPTH_SPREAD = 0.15, MOST_DROPPED = 0.05;
static const double DEEPEST_TOW = 100; /* metres */

typedef struct {
    const tlrs_context *context;
    const tlrs_import_job *job;
    const char *name;
    tlrs_regular *plan;
} planner;

static tlrs_status open_velocities(tlrs_pool *pool, const planner *work, tlrs_error *err) {
    const tlrs_regular_options *options = &work->job->regular;
    tlrs_regular *plan = work->plan;
    if (options->infill)
        TLRS_TRY(tlrs_rms_velocity_open(pool, tlrs_spell("{infill}").text, options->infill,
                                        &plan->infill, err));
    plan->moveout = plan->infill;
    if (!options->moveout) return TLRS_OK;
    return tlrs_rms_velocity_open(pool, tlrs_spell("{moveout}").text, options->moveout,
                                  &plan->moveout, err);
}

static tlrs_status plan_ghosts(tlrs_pool *pool, const planner *work, tlrs_error *err) {
    static const char *const nouns[] = {"sources", "receivers"}, *const settings[] = {
                                                                     "{source-depth}",
                                                                     "{cable-depth}"};
    const double given[] = {work->job->regular.source_depth, work->job->regular.receiver_depth};
    tlrs_regular *plan = work->plan;
    for (int side = 0; side < 2; side++) {
        const double depth = plan->ghost_depth[side] =
            given[side] > 0 ? given[side] : plan->positions.mean_depth[side];
        if (given[side] > 0) continue;
        if (!(depth > 0 && depth <= DEEPEST_TOW))
            return TLRS_FAIL(
                err, TLRS_EDATA,
                "%s: its headers put the %s at z = %.4g m, where nothing is towed; give %s, "
                "or name the depth's bytes with {header}",
                work->name, nouns[side], depth, tlrs_spell(settings[side]).text);
        if (plan->positions.depth_spread[side] > MOST_DEPTH_SPREAD * depth)
            tlrs_warn(work->context,
                      "%s: the %s' depths vary by %.2g m about %.3g m, and {deghost} follows that "
                      "only below about %.3g Hz; keep {fmax} there",
                      work->name, nouns[side], plan->positions.depth_spread[side], depth,
                      work->job->regular.water_velocity / (4 * depth));
    }
    TLRS_TRY(tlrs_spread_find(pool, &(tlrs_spread_request){&plan->stations, .ignore_depths = true},
                              &plan->spread, err));
    if (!plan->spread.dimensions)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: the stations %s, so {deghost} cannot find the waves' angles; give even {stations}",
            work->name, plan->spread.obstacle);
    tlrs_note(work->context, "ghosts at %.4g m over the sources and %.4g m over the receivers",
              plan->ghost_depth[0], plan->ghost_depth[1]);
    return TLRS_OK;
}

static tlrs_status check_size(const planner *work, tlrs_error *err) {
    const double count = (double)work->plan->stations.count,
                 traces = (double)work->plan->positions.traces;
    const double free_bytes = (double)tlrs_context_free_memory(work->context);
    /* Above this size a table is refused unseen if even its thinnest plausible band is empty. */
    if (count * count > 1e8 && count * count * LEAST_KNOWN * LEAST_KNOWN > traces)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: is too sparse, with %.0f traces for %.0f x %.0f stations; give coarser "
            "{stations}, or look for stray coordinates with {inspect}",
            work->name, traces, count, count);
    if (count * count <= free_bytes / 2) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_ENOMEM,
        "%s: the fold of %.0f x %.0f stations takes %.3g MB, which is over half of what "
        "is free; raise {memory}, or give fewer {stations}",
        work->name, count, count, 1e-6 * count * count);
}

static tlrs_status check_moves(const planner *work, tlrs_error *err) {
    const tlrs_regular *plan = work->plan;
    const tlrs_moves *moves = &plan->moves;
    const double *trace = plan->positions.sample[0].xyz, *station = plan->stations.xyz;
    if (moves->placed == 0)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: no trace has both ends at the stations; a source is at (%.10g, %.10g) and "
            "the first station at (%.10g, %.10g), so check {stations}",
            work->name, trace[0], trace[1], station[0], station[1]);
    if (moves->dropped)
        ((double)moves->dropped > MOST_DROPPED * (double)plan->positions.traces ? tlrs_warn
                                                                                : tlrs_note)(
            work->context,
            "%" PRId64 " of %" PRId64 " traces lie too far from the stations, and are left out",
            moves->dropped, plan->positions.traces);
    if (!work->job->regular.deghost && moves->largest_rise > plan->map.spacing)
        tlrs_warn(
            work->context,
            "%s: some sources or receivers lie %.3g m above or below their stations, and the "
            "shift in time for that is rough; check the z of {stations}, and {water-velocity}",
            work->name, moves->largest_rise);
    return TLRS_OK;
}

static tlrs_status check_density(const planner *work, tlrs_error *err) {
    const tlrs_coverage *coverage = &work->plan->coverage;
    const int64_t known = coverage->recorded + coverage->mirrored;
    const double least = work->job->regular.infill ? LEAST_FILLABLE : LEAST_KNOWN;
    if ((double)known >= least * (double)coverage->spanned) return TLRS_OK;
    tlrs_error_set(
        err, TLRS_EDATA,
        "%s: is too sparse to fill: of the %" PRId64
        " pairs of stations within its offsets, %" PRId64
        " have a trace, which is %.2g %% where %.0f %% are needed; give {stations} further "
        "apart than %.4g m%s",
        work->name, coverage->spanned, known, 100 * (double)known / (double)coverage->spanned,
        100 * least, work->plan->map.spacing,
        tlrs_spell(work->job->reciprocity ? "" : ", or {reciprocity}").text);
    if (work->job->output) return TLRS_EDATA;
    tlrs_warn(work->context, "%s", err->text);
    return TLRS_OK;
}

static void report(const planner *work, tlrs_import_summary *summary) {
    const tlrs_coverage *coverage = &work->plan->coverage;
    const tlrs_moves *moves = &work->plan->moves;
    const int64_t pairs = coverage->count * coverage->count;
    const int64_t filled = coverage->recorded + coverage->mirrored + coverage->infilled;
    summary->missing = pairs - coverage->recorded;
    summary->repeated = moves->placed - coverage->recorded;
    summary->filled = coverage->mirrored;
    summary->regular =
        (tlrs_regular_summary){.dropped = moves->dropped,
                               .recorded = coverage->recorded,
                               .infilled = coverage->infilled,
                               .holes = coverage->spanned - filled,
                               .largest_fold = coverage->largest_fold,
                               .mean_fold = (double)moves->placed / (double)coverage->recorded,
                               .largest_move = moves->largest_move};
    tlrs_note(work->context,
              "%" PRId64 " stations, %.4g m apart; the fold is %.3g on average and at most %" PRId64
              "%s, and an end moves at most %.3g m",
              coverage->count, work->plan->map.spacing, summary->regular.mean_fold,
              coverage->largest_fold, coverage->largest_fold == UINT8_MAX ? " or more" : "",
              moves->largest_move);
    tlrs_note(work->context,
              "of %" PRId64 " pairs, %" PRId64 " are recorded, %" PRId64 " reciprocal, %" PRId64
              " infilled and %" PRId64 " beyond the recorded offsets",
              pairs, coverage->recorded, coverage->mirrored, coverage->infilled,
              pairs - coverage->spanned);
    if (coverage->is_one_sided)
        tlrs_warn(
            work->context,
            "%s: its offsets are one-sided, which spoils SRME and Marchenko; add {reciprocity}",
            work->name);
    if (summary->regular.holes)
        tlrs_warn(work->context,
                  "%" PRId64 " of the %" PRId64
                  " pairs within the recorded offsets are missing and are set to zero; %s",
                  summary->regular.holes, coverage->spanned,
                  tlrs_spell(work->job->regular.infill
                                 ? "they are too far from any trace for {infill}, so keep "
                                   "{stations} to where the shots are"
                                 : "{infill} makes near offsets and small holes")
                      .text);
}

tlrs_status tlrs_regular_plan(tlrs_pool *pool, tlrs_assembly *assembly, tlrs_trace_index *index,
                              tlrs_import_summary *summary, tlrs_error *err) {
    const tlrs_import_job *job = assembly->job;
    tlrs_regular *plan;
    TLRS_ALLOC(pool, plan, 1, err);
    const planner work = {assembly->context, job, tlrs_trace_reader_set(assembly->reader)->name,
                          plan};
    assembly->regular = plan;
    TLRS_TRY(open_velocities(pool, &work, err));
    TLRS_TRY(tlrs_positions_measure(pool, index, &plan->positions, err));
    if (plan->positions.traces == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: all its traces are zero; check the file with {inspect}", work.name);
    TLRS_TRY(tlrs_stations_choose(pool, work.context, work.name, job, index, &plan->positions,
                                  &plan->stations, err));
    TLRS_TRY(check_size(&work, err));
    if (job->regular.deghost) TLRS_TRY(plan_ghosts(pool, &work, err));
    TLRS_TRY(tlrs_station_map_make(pool, &plan->stations, &plan->map, err));
    TLRS_TRY(tlrs_place_traces(pool, &plan->stations, &plan->map, &plan->positions, index,
                               &plan->moves, err));
    TLRS_TRY(check_moves(&work, err));
    TLRS_TRY(tlrs_coverage_make(pool, &plan->map, index, job->reciprocity, &plan->coverage, err));
    TLRS_TRY(check_density(&work, err));
    if (job->regular.infill)
        TLRS_TRY(tlrs_coverage_infill(pool, work.context, &plan->coverage, err));
    report(&work, summary);
    return TLRS_OK;
}
