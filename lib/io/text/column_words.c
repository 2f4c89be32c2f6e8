#include "io/text/column_words.h"

#include <ctype.h>
#include <string.h>

bool tlrs_cell_mentions(tlrs_cell cell, const char *const *words) {
    for (int at = 0; at < cell.length; at++) {
        if (at > 0 && isalpha((unsigned char)cell.text[at - 1])) continue;
        for (const char *const *word = words; *word; word++)
            if (tlrs_cell_begins((tlrs_cell){cell.text + at, cell.length - at}, *word)) return true;
    }
    return false;
}

bool tlrs_next_word(tlrs_cell *rest, tlrs_cell *word) {
    const unsigned char *at = (const unsigned char *)rest->text, *end = at + rest->length;
    while (at < end && !isalpha(*at) && *at < 0x80) at++;
    const unsigned char *start = at;
    while (at < end && (isalpha(*at) || *at >= 0x80) &&
           !(at > start && isupper(*at) && islower(at[-1]) && at[-1] != 'k'))
        at++;
    *word = (tlrs_cell){(const char *)start, (int)(at - start)};
    *rest = (tlrs_cell){(const char *)at, (int)(end - at)};
    return word->length > 0;
}

static double unit_size(tlrs_quantity quantity, tlrs_cell word) {
    return tlrs_unit_size(quantity, word.text, word.length);
}

bool tlrs_is_unit(tlrs_cell word) {
    return unit_size(TLRS_LENGTH, word) + unit_size(TLRS_TIME, word) +
               unit_size(TLRS_FREQUENCY, word) + unit_size(TLRS_ANGLE, word) >
           0;
}

bool tlrs_is_foreign_unit(tlrs_quantity quantity, tlrs_cell word) {
    return unit_size(quantity, word) != 0 && unit_size(quantity, word) != 1;
}

int tlrs_coordinate_named(tlrs_cell cell) {
    static const char *const names[][8] = {
        [TLRS_COLUMN_X] = {"x", "sx", "gx", "rx", "east", "easting"},
        [TLRS_COLUMN_Y] = {"y", "sy", "gy", "ry", "north", "northing"},
        [TLRS_COLUMN_Z] = {"z", "sz", "gz", "rz", "depth", "sdepth"},
        [TLRS_COLUMN_ELEVATION] = {"elevation", "elev", "height", "gelev", "selev", "altitude",
                                   "alt"}};
    for (int coordinate = TLRS_COLUMN_X; coordinate <= TLRS_COLUMN_ELEVATION; coordinate++)
        if (tlrs_cell_mentions(cell, names[coordinate])) return coordinate;
    return -1;
}

bool tlrs_names_other_quantity(tlrs_cell cell) {
    static const char *const others[] = {
        "time",      "twt",  "owt",      "twtt",     "ms",  "msec",      "sec",      "seconds",
        "index",     "idx",  "lat",      "latitude", "lon", "longitude", "\302\260", "md",
        "elevation", "elev", "altitude", "height",   "up",  "upward",    "upwards",  NULL};
    static const char *const indices[] = {"inline", "iline", "il",     "xline", "crossline", "xl",
                                          "cdp",    "cmp",   "sample", "ix",    "iy",        "iz",
                                          "i",      "j",     "k",      "t",     NULL};
    bool is_index = false, is_length = tlrs_coordinate_named(cell) != -1;
    tlrs_cell rest = cell;
    for (tlrs_cell word; tlrs_next_word(&rest, &word);) {
        const bool is_bracketed = word.text > cell.text && strchr("([", word.text[-1]);
        if (tlrs_cell_mentions(word, others) || (is_bracketed && unit_size(TLRS_TIME, word) > 0))
            return true;
        is_index |= tlrs_cell_mentions(word, indices);
        is_length |= unit_size(TLRS_LENGTH, word) > 0 ||
                     tlrs_cell_mentions(word, (const char *const[]){"x", "y", "z", NULL});
    }
    return is_index && !is_length;
}

bool tlrs_names_foreign_unit(tlrs_cell line, bool of_points) {
    static const char *const topics[] = {
        "unit",       "units",       "uom",    "all",      "in",        "x",
        "y",          "z",           "xy",     "xyz",      "depth",     "depths",
        "coordinate", "coordinates", "coords", "position", "positions", NULL};
    static const char *const angular[] = {"rad/s", "radians", "omega", "in samples", NULL};
    static const char *const vertical[] = {"z", "depth", "depths", "vertical", NULL};
    bool foreign = false, timed = false, foreign_time = false, only_units = true, on_topic = false;
    tlrs_cell rest = line;
    for (tlrs_cell word; tlrs_next_word(&rest, &word);) {
        const char *before = word.text;
        while (before > line.text && before[-1] == ' ') before--;
        const char previous = (char)(before > line.text ? before[-1] : ' ');
        only_units &= tlrs_is_unit(word);
        if (tlrs_cell_begins(word, "us") && isupper((unsigned char)*word.text))
            continue; /* the country */
        on_topic |=
            tlrs_cell_mentions(word, topics) || (strchr("([", previous) && tlrs_is_unit(word));
        if (of_points && isdigit((unsigned char)previous)) continue;
        foreign_time |= tlrs_is_foreign_unit(TLRS_TIME, word);
        if (strchr("xyzXYZ", *word.text) &&
            tlrs_is_foreign_unit(TLRS_LENGTH, (tlrs_cell){word.text + 1, word.length - 1}))
            return true;
        timed |= unit_size(TLRS_TIME, word) + unit_size(TLRS_ANGLE, word) > 0;
        foreign |= of_points ? tlrs_is_foreign_unit(TLRS_LENGTH, word)
                             : tlrs_is_foreign_unit(TLRS_TIME, word) ||
                                   tlrs_is_foreign_unit(TLRS_FREQUENCY, word);
    }
    if (!of_points) return foreign || tlrs_cell_mentions(line, angular);
    return (foreign_time && tlrs_cell_mentions(line, vertical)) ||
           (foreign && (on_topic || only_units)) || (timed && only_units) ||
           tlrs_cell_mentions(line, (const char *const[]){"in degrees", "decimal degrees", NULL});
}
