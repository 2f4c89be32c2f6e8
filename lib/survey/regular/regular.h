/* Makes a table with a trace for each pair of one set of stations, out of a survey whose spread
 * moves. docs/streamers.md has the steps. The traces wait in a scratch file, as spectra. */
#ifndef TLRS_SURVEY_REGULAR_REGULAR_H
#define TLRS_SURVEY_REGULAR_REGULAR_H

#include "survey/import/assembly.h"
#include "survey/regular/coverage.h"
#include "survey/regular/moveout.h"
#include "survey/separation/spread.h"

typedef struct tlrs_regular {
    tlrs_positions positions;
    tlrs_stations stations;
    tlrs_station_map map;
    tlrs_moves moves;
    tlrs_coverage coverage;
    tlrs_rms_velocity moveout, infill; /* Either has no rows if it is not given. */
    double ghost_depth[2];             /* of the sources and the receivers */
    tlrs_spread spread;                /* only for ghosts */
} tlrs_regular;

/* Works from the headers alone. Places the index on the stations, sets assembly->regular, and
 * reports the fold. A survey that is too sparse is TLRS_EDATA, unless the job only inspects. */
tlrs_status tlrs_regular_plan(tlrs_pool *pool, tlrs_assembly *assembly, tlrs_trace_index *index,
                              tlrs_import_summary *summary, tlrs_error *err);

/* As tlrs_assembly_run. A resumed job skips the rows that are written, but reads every trace. */
tlrs_status tlrs_regular_run(const tlrs_assembly *assembly, const tlrs_trace_target *target,
                             tlrs_block_sink *sink, void *state, tlrs_import_summary *summary,
                             tlrs_error *err);

#endif
