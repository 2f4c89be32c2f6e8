/* The shortest set of straight links that joins all sites of a plan. */
#ifndef TLRS_REORDER_SPANNING_TREE_H
#define TLRS_REORDER_SPANNING_TREE_H

#include "reorder/plan.h"

typedef struct {
    int64_t *joined; /* the sites in the order in which they join; the first is the root */
    int64_t *parent; /* [site]: the site that it joins, or -1 for the root */
} tlrs_spanning_tree;

/* Takes about n log n steps for n sites. */
tlrs_status tlrs_spanning_tree_make(tlrs_pool *pool, const tlrs_plan *plan,
                                    tlrs_spanning_tree *tree, tlrs_error *err);

#endif
