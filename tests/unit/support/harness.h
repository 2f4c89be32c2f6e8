/* What every Check suite shares. A suite's file defines test_suite(); main is in harness.c. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include "core/context.h"

#include <check.h>

Suite *test_suite(void);

/* All three are fresh in each test of a case made by test_case(). */
extern tlrs_context context;
extern tlrs_pool pool;
extern tlrs_error err;

TCase *test_case(Suite *suite, const char *name);

/* Whether TLRS_TEST_DEVICE is "cuda". A suite is skipped if its back end is missing. */
bool test_wants_gpu(void);

#define ASSERT_OK(call) ck_assert_msg((call) == TLRS_OK, "%s", err.text)

/* Zeroed memory that lasts until the end of the test. */
void *test_alloc(int64_t count, size_t size);

/* The next number of a fixed sequence, uniform in (-1, 1) and the same on every rank. */
double test_random(void);

#endif
