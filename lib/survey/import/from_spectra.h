/* Takes slices or a kernel back to time, as gathers. Not collective. */
#ifndef TLRS_SURVEY_IMPORT_FROM_SPECTRA_H
#define TLRS_SURVEY_IMPORT_FROM_SPECTRA_H

#include "survey/import/import.h"

/* Whether the job's first input holds slices or a kernel. One that cannot be opened does not. */
bool tlrs_import_has_spectra(const tlrs_import_job *job);

tlrs_status tlrs_import_from_spectra(const tlrs_context *context, const tlrs_import_job *job,
                                     tlrs_import_summary *summary, tlrs_error *err);

#endif
