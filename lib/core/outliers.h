/* Names stations that lie far from the others. One unset or mistyped coordinate is enough to
 * change a survey's dimensions and all its weights. Not collective. */
#ifndef TLRS_CORE_OUTLIERS_H
#define TLRS_CORE_OUTLIERS_H

#include "core/context.h"
#include "core/survey.h"

/* Gives one warning that names the first few outliers, and returns their number. `noun` is
 * singular, such as "receiver". Without memory for the check, it finds none. */
int64_t tlrs_warn_of_outliers(const tlrs_context *context, const char *path, const char *noun,
                              const tlrs_stations *stations);

/* Does the same for a survey's sources and its receivers. */
void tlrs_survey_warn_of_outliers(const tlrs_context *context, const char *path,
                                  const tlrs_survey *survey);

/* A list of stations for a message, such as "receiver 3 at (30, 0, 0) and 2 more". */
typedef struct {
    int64_t count;
    char text[320];
} tlrs_station_names;

/* Names the first few stations for which chosen[station] is true. */
tlrs_station_names tlrs_name_stations(const tlrs_stations *stations, const char *noun,
                                      const bool *chosen);

#endif
