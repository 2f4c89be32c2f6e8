#include "io/text/number_list.h"
#include "survey/import/from_spectra.h"
#include "survey/import/scatter.h"
#include "survey/import/station_set.h"
#include "survey/import/targets.h"
#include "survey/regular/regular.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A table this much larger than its traces comes from moving stations, or from wrong bytes. */
enum { MOST_CELLS_A_TRACE = 100, FEW_CELLS = 1000000 };

/* In a smaller table, scattered coordinates cannot be told from an irregular layout. */
enum { LEAST_SCATTERED_CELLS = 64 };

static tlrs_status check_options(const tlrs_import_job *job, tlrs_error *err) {
    const tlrs_conditioning *steps = &job->conditioning;
    const bool slices = job->target == TLRS_TO_SLICES, model = job->target == TLRS_TO_MODEL;
    const char *idle = NULL;
    if (!slices && (job->fmin > 0 || job->fmax < DBL_MAX || job->nfft))
        idle = "{fmin}, {fmax} and {nfft} serve only {to} slices";
    else if (job->target != TLRS_TO_GATHERS && job->traveltime)
        idle = "{traveltime} serves only {to} gathers";
    else if (job->slowness && job->target != TLRS_TO_GATHERS)
        idle = "{slowness} serves only {to} gathers";
    else if (job->slowness ? job->traveltime != NULL
                           : !isnan(job->azimuth) || job->aperture_taper > 0)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         job->slowness
                             ? "{traveltime} does not serve plane waves; drop it"
                             : "{azimuth} or {aperture-taper} serves only {slowness}; drop it");
    else if (!model && (job->dx != 0 || job->x0 != 0 || job->dz != 0 || !isnan(job->z0)))
        idle = "{x0}, {dx}, {z0} and {dz} serve only {to} model";
    else if (model && (job->shots || job->gather_by || job->stack || job->reciprocity ||
                       steps->shift != 0 || steps->mute_velocity > 0 || steps->gain_power != 0 ||
                       steps->wavelet || steps->q > 0 || tlrs_is_regularised(&job->regular)))
        idle = "options that pick or filter traces do not serve {to} model";
    else if (job->regular.moveout && !tlrs_is_regularised(&job->regular))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{moveout} serves only {stations}; add that, or drop it");
    else if (!job->regular.deghost && job->regular.source_depth + job->regular.receiver_depth > 0)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{source-depth} and {cable-depth} serve only {deghost}; add that, or drop them");
    else if (job->fmin > job->fmax)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{fmin} is above {fmax}; exchange them");
    return idle
               ? TLRS_FAIL(err, TLRS_EUSAGE, "%s; drop them, or change {to}", tlrs_spell(idle).text)
               : TLRS_OK;
}

static tlrs_status pick_rows(tlrs_pool *pool, tlrs_assembly *assembly, tlrs_stations *picked,
                             tlrs_error *err) {
    const tlrs_stations *rows = &assembly->index->rows;
    tlrs_number_list list;
    int64_t *place;
    TLRS_TRY(tlrs_number_list_parse(pool, tlrs_spell("{shots}").text, assembly->job->shots,
                                    rows->count, &list, err));
    TLRS_ALLOC(pool, place, rows->count, err);
    TLRS_ALLOC(pool, picked->xyz, 3 * list.count, err);
    for (int64_t row = 0; row < rows->count; row++) place[row] = -1;
    for (int64_t i = 0; i < list.count; i++) {
        place[list.items[i]] = i;
        memcpy(picked->xyz + 3 * i, rows->xyz + 3 * list.items[i], 3 * sizeof *rows->xyz);
    }
    assembly->place = place;
    assembly->row_count = picked->count = list.count;
    return TLRS_OK;
}

static void summarise(const tlrs_assembly *assembly, const tlrs_stations *rows,
                      tlrs_import_summary *summary) {
    const tlrs_trace_index *index = assembly->index;
    const bool by_source = assembly->job->gather_by == TLRS_BY_SOURCE;
    const tlrs_stations *sources = by_source ? rows : &index->columns;
    const tlrs_stations *receivers = by_source ? &index->columns : rows;
    summary->sources = sources->count;
    summary->receivers = receivers->count;
    summary->dead = index->marked_dead_count + index->zero_count;
    *(by_source ? &summary->dead_sources : &summary->dead_receivers) =
        tlrs_name_stations(&index->rows, by_source ? "source" : "receiver", index->row_is_dead);
    *(by_source ? &summary->dead_receivers : &summary->dead_sources) = tlrs_name_stations(
        &index->columns, by_source ? "receiver" : "source", index->column_is_dead);
    memcpy(summary->start_time, index->start_time, sizeof summary->start_time);
    tlrs_stations_box(sources, summary->source_box);
    tlrs_stations_box(receivers, summary->receiver_box);
}

/* Refuses coordinates that scatter, and names outliers. */
static tlrs_status check_stations(const tlrs_assembly *assembly, tlrs_error *err) {
    const tlrs_import_job *job = assembly->job;
    const tlrs_trace_index *index = assembly->index;
    const char *name = tlrs_trace_reader_set(assembly->reader)->name;
    const bool by_source = job->gather_by == TLRS_BY_SOURCE;
    const char *row = by_source ? "source" : "receiver",
               *column = by_source ? "receiver" : "source";
    tlrs_scatter scatter = {0};
    if (job->snap > 0) TLRS_TRY(tlrs_scatter_find(index, &scatter, err));
    if (scatter.snap > 0) {
        const int64_t cells = index->rows.count * index->columns.count;
        const double growth = (double)cells / (double)(scatter.rows * scatter.columns);
        tlrs_error_set(err, TLRS_EDATA,
                       "%s: its coordinates scatter, so that %" PRId64 " %ss by %" PRId64
                       " %ss seem to be %" PRId64 " by %" PRId64
                       " and the output grows %.3g times; give {snap} %g to merge them, or {snap} "
                       "0 if they are all distinct, or {stations} if the spread moves",
                       name, scatter.rows, row, scatter.columns, column, index->rows.count,
                       index->columns.count, growth, scatter.snap);
        if (job->output && growth >= 1.5 && cells >= LEAST_SCATTERED_CELLS) return TLRS_EDATA;
        tlrs_warn(assembly->context, "%s", err->text);
    }
    tlrs_warn_of_outliers(assembly->context, name, row, &index->rows);
    tlrs_warn_of_outliers(assembly->context, name, column, &index->columns);
    return TLRS_OK;
}

static tlrs_status check_geometry(const tlrs_assembly *assembly, tlrs_import_summary *summary,
                                  tlrs_error *err) {
    const tlrs_import_job *job = assembly->job;
    const tlrs_trace_index *index = assembly->index;
    const char *name = tlrs_trace_reader_set(assembly->reader)->name;
    const int64_t cells = assembly->row_count * index->columns.count;
    if (index->unplaced && job->output && job->target == TLRS_TO_SLICES)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its traces all have the same coordinates, or none; name the bytes "
                         "that hold them with {header}, or average the traces with {stack}",
                         name);
    if (index->unplaced)
        tlrs_warn(assembly->context,
                  "%s: its traces all have the same coordinates, or none, so they form one gather; "
                  "{header} names other bytes",
                  name);
    if (cells <= FEW_CELLS || cells / MOST_CELLS_A_TRACE <= index->live_count)
        return tlrs_assembly_count(assembly, summary, err);
    summary->missing = cells - index->live_count;
    if (!job->output) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: has only %" PRId64 " traces between %" PRId64 " sources and %" PRId64
                     " receivers; put a moving spread on {stations}, merge nearby positions with "
                     "{snap}, or check them with {inspect}",
                     name, index->live_count, summary->sources, summary->receivers);
}

static tlrs_status warn_of_dead(const tlrs_assembly *assembly, const tlrs_import_summary *summary,
                                tlrs_error *err) {
    const tlrs_trace_index *index = assembly->index;
    int64_t trace = index->first_dead;
    tlrs_trace_header first;
    if (summary->dead == 0) return TLRS_OK;
    TLRS_TRY(tlrs_trace_reader_read(assembly->reader, &trace, 1, &first, NULL, err));
    const char *path = tlrs_trace_reader_locate(assembly->reader, &trace);
    tlrs_warn(assembly->context,
              "%" PRId64 " traces are dead: %" PRId64 " marked so, %" PRId64
              " all zero; the first is trace %" PRId64
              " of %s, from source (%.10g, %.10g) to receiver (%.10g, %.10g)",
              summary->dead, index->marked_dead_count, index->zero_count, trace, path,
              first.source[0], first.source[1], first.receiver[0], first.receiver[1]);
    const tlrs_station_names *sides[] = {&summary->dead_sources, &summary->dead_receivers};
    for (int side = 0; side < 2; side++)
        if (sides[side]->count)
            tlrs_warn(assembly->context, "every trace is dead for %s", sides[side]->text);
    return TLRS_OK;
}

static void warn_of_gaps(const tlrs_context *context, const tlrs_import_job *job,
                         const tlrs_import_summary *summary) {
    const int64_t pairs = summary->sources * summary->receivers;
    if (summary->repeated)
        tlrs_note(context, "averaged %" PRId64 " repeated traces", summary->repeated);
    if (job->reciprocity && (summary->filled || summary->missing))
        tlrs_warn(context,
                  "%" PRId64 " of %" PRId64 " traces are missing; reciprocity filled %" PRId64
                  " missing or dead ones, and any others are zero",
                  summary->missing, pairs, summary->filled);
    else if (summary->missing)
        tlrs_warn(context,
                  "%" PRId64 " of %" PRId64 " traces are missing and are set to zero; see "
                  "{reciprocity}, {stations}, {infill} and {snap}",
                  summary->missing, pairs);
}

static tlrs_status import_survey(tlrs_pool *pool, tlrs_assembly assembly,
                                 tlrs_import_summary *summary, tlrs_error *err) {
    const tlrs_import_job *job = assembly.job;
    tlrs_trace_index index;
    tlrs_stations rows;
    if (job->output) TLRS_TRY(tlrs_trace_set_check_dt(tlrs_trace_reader_set(assembly.reader), err));
    TLRS_TRY(tlrs_trace_index_make(pool, assembly.context, job, assembly.reader, &index, err));
    assembly.index = &index;
    if (tlrs_is_regularised(&job->regular))
        TLRS_TRY(tlrs_regular_plan(pool, &assembly, &index, summary, err));
    TLRS_TRY(pick_rows(pool, &assembly, &rows, err));
    summarise(&assembly, &rows, summary);
    if (!assembly.regular) {
        TLRS_TRY(check_stations(&assembly, err));
        TLRS_TRY(check_geometry(&assembly, summary, err));
    }
    if (index.added_rows)
        tlrs_warn(assembly.context,
                  "the offsets are one-sided, so {reciprocity} makes each place a station of both "
                  "kinds: the survey has %" PRId64 " gathers of %" PRId64 " traces, not %" PRId64
                  " of %" PRId64,
                  index.rows.count, index.columns.count, index.rows.count - index.added_rows,
                  index.columns.count - index.added_columns);
    TLRS_TRY(warn_of_dead(&assembly, summary, err));
    if (!job->output) return TLRS_OK;
    TLRS_TRY(job->target == TLRS_TO_SLICES
                 ? tlrs_import_slices(pool, &assembly, &rows, summary, err)
                 : tlrs_import_gathers(pool, &assembly, &rows, summary, err));
    if (!assembly.regular) warn_of_gaps(assembly.context, job, summary);
    return TLRS_OK;
}

tlrs_status tlrs_import(tlrs_pool *pool, const tlrs_context *context, const tlrs_import_job *job,
                        tlrs_import_summary *summary, tlrs_error *err) {
    tlrs_trace_reader *reader;
    TLRS_TRY(check_options(job, err));
    if (job->output && !context->checkpoint) { /* so that a bad name shows before the long work */
        tlrs_pool scratch = {0};
        tlrs_staged_file *trial;
        TLRS_TRY(
            tlrs_pool_finish(&scratch, tlrs_staged_file_begin(&scratch, job->output, &trial, err)));
    }
    if (tlrs_import_has_spectra(job)) return tlrs_import_from_spectra(context, job, summary, err);
    if (job->two_sided)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{two-sided} serves only slices or a kernel as input; drop it");
    TLRS_TRY(tlrs_trace_reader_open(pool, context, job->inputs, &job->reading, job->output, &reader,
                                    err));
    const tlrs_trace_set *set = tlrs_trace_reader_set(reader);
    *summary = (tlrs_import_summary){.traces = set->trace_count,
                                     .samples = set->sample_count,
                                     .dt = set->dt,
                                     .format = set->description};
    if (job->output && job->target == TLRS_TO_MODEL)
        return tlrs_import_model(pool, context, job, reader, err);
    if (!job->output && tlrs_trace_set_check_dt(set, err) != TLRS_OK)
        tlrs_warn(context, "%s", err->text);
    const tlrs_assembly assembly = {.context = context, .job = job, .reader = reader};
    return import_survey(pool, assembly, summary, err);
}
