/* How a commit can break each rule. These are the `check` column of the table in rules.c. */
#pragma once

#include "core/policy/verdict.h"

typedef void rule_check(struct verdict *verdict, const struct policy_subject *subject);

rule_check check_evolution;
rule_check check_denied;
rule_check check_required_fields;
rule_check check_data_version;
rule_check check_extension_types;
rule_check check_conversions;
rule_check check_input_schema;
rule_check check_unique_key;

/* The part of check_denied that is about the table's configuration. */
rule_check check_auto_cleanup;
