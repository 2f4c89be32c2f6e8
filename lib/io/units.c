#include "io/units.h"

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_UNIT = 64 };

typedef struct {
    double size;
    int length, time, angle; /* the power of each dimension */
} unit;

/* Case is ignored, since files often have none. A spelling that ends in * may take a plural s. */
static const struct {
    const char *spellings;
    unit value;
} KNOWN[] = {
    {"m meter* metre*", {1, 1, 0, 0}},
    {"km kilometer* kilometre*", {1e3, 1, 0, 0}},
    {"cm centimeter* centimetre*", {1e-2, 1, 0, 0}},
    {"mm millimeter* millimetre*", {1e-3, 1, 0, 0}},
    {"ft foot feet international_foot international_feet", {0.3048, 1, 0, 0}},
    {"ftus usft us-ft us_ft sft foot_us us_survey_foot us_survey_feet", {1200 / 3937.0, 1, 0, 0}},
    {"kft kilofeet", {304.8, 1, 0, 0}},
    {"yd yard*", {0.9144, 1, 0, 0}},
    {"fathom*", {1.8288, 1, 0, 0}},
    {"mi mile*", {1609.344, 1, 0, 0}},
    {"s sec* second*", {1, 0, 1, 0}},
    {"ms msec* millisec* millisecond*", {1e-3, 0, 1, 0}},
    {"us usec* \302\265s \316\274s microsec* microsecond*", {1e-6, 0, 1, 0}},
    {"ns nsec* nanosecond*", {1e-9, 0, 1, 0}},
    {"hz hertz cps", {1, 0, -1, 0}},
    {"khz kilohertz", {1e3, 0, -1, 0}},
    {"1 cycle*", {1, 0, 0, 0}},
    {"mps ms-1 ms^-1", {1, 1, -1, 0}},
    {"fps", {0.3048, 1, -1, 0}},
    {"deg degree* \302\260", {1, 0, 0, 1}},
    {"rad radian*", {180 / M_PI, 0, 0, 1}}};

static const unit *look_up(const char *word, size_t length) {
    for (size_t i = 0; i < sizeof KNOWN / sizeof *KNOWN; i++)
        for (const char *at = KNOWN[i].spellings; *at; at += strspn(at, "* ")) {
            const size_t stem = strcspn(at, "* ");
            const bool plural =
                at[stem] == '*' && length == stem + 1 && tolower((unsigned char)word[stem]) == 's';
            if ((length == stem || plural) && strncasecmp(at, word, stem) == 0)
                return &KNOWN[i].value;
            at += stem;
        }
    return NULL;
}

/* Reads units with powers, which are multiplied or divided as in "m s-1", "m.s**-1" and "m/s". */
static bool parse_product(const char *at, unit *product) {
    for (long sign = 1; *(at += strspn(at, " .*"));) {
        if (*at == '/' || strncasecmp(at, "per ", 4) == 0) {
            at += *at == '/' ? 1 : 4;
            sign = -1;
            continue;
        }
        const size_t length = *at == '1' ? 1 : strcspn(at, " .*/^-0123456789");
        const unit *term = look_up(at, length);
        const char *exponent = at + length + strspn(at + length, "^*");
        char *end = (char *)exponent;
        const long given = *exponent == ' ' ? 0 : strtol(exponent, &end, 10);
        if (!term || given < -3 || given > 3 || (*at == '1' && end != exponent)) return false;
        const int power = (int)(sign * (end == exponent ? 1 : given));
        *product =
            (unit){product->size * pow(term->size, power), product->length + power * term->length,
                   product->time + power * term->time, product->angle + power * term->angle};
        at = end;
        sign = 1;
    }
    return true;
}

double tlrs_unit_size(tlrs_quantity quantity, const char *text, int length) {
    static const unit wanted[] = {[TLRS_LENGTH] = {.length = 1},
                                  [TLRS_DEPTH] = {.length = 1},
                                  [TLRS_LENGTH_OR_AREA] = {.length = 1},
                                  [TLRS_TIME] = {.time = 1},
                                  [TLRS_FREQUENCY] = {.time = -1},
                                  [TLRS_VELOCITY] = {.length = 1, .time = -1},
                                  [TLRS_SLOWNESS] = {.length = -1, .time = 1},
                                  [TLRS_ANGLE] = {.angle = 1}};
    char plain[LONGEST_UNIT] = "", joined[LONGEST_UNIT] = "";
    if (quantity == TLRS_AMPLITUDE) return 1;
    if (length >= LONGEST_UNIT) return 0;
    memcpy(plain, text, (size_t)length);
    for (int i = 0; i < length; i++) joined[i] = (char)(text[i] == ' ' ? '_' : text[i]);
    const unit *whole = look_up(joined, (size_t)length);
    unit found = whole ? *whole : (unit){.size = 1};
    if (!whole && !parse_product(plain, &found)) return 0;
    if (quantity == TLRS_FREQUENCY && found.angle == 1)
        found = (unit){found.size / 360, found.length, found.time, 0};
    if (quantity == TLRS_LENGTH_OR_AREA && found.length == 2) found.length = 1;
    return found.length == wanted[quantity].length && found.time == wanted[quantity].time &&
                   found.angle == wanted[quantity].angle
               ? found.size
               : 0;
}

const char *tlrs_unit_name(tlrs_quantity quantity) {
    static const char *const names[] = {
        [TLRS_AMPLITUDE] = "arbitrary",    [TLRS_LENGTH] = "m",     [TLRS_DEPTH] = "m",
        [TLRS_LENGTH_OR_AREA] = "m or m2", [TLRS_TIME] = "s",       [TLRS_FREQUENCY] = "Hz",
        [TLRS_VELOCITY] = "m/s",           [TLRS_SLOWNESS] = "s/m", [TLRS_ANGLE] = "degrees"};
    return names[quantity];
}
