#include "explanation.h"

#include "exchange_internal.h"

#include "keygate/os/clock.h"

static bool is_background(const struct exchange *exchange)
{
    struct tally *tally = exchange->sandbox->tally;
    if (!tally || exchange->verdict.refusal.code != REFUSAL_NO_RULE)
        return false;
    struct buffer request = { 0 };
    describe_request(exchange, &request);
    bool is_known = tally_is_background(tally, buffer_slice(&request));
    buffer_free(&request);
    return is_known;
}

void explanation_make(struct exchange *exchange)
{
    struct explanation *explanation = &exchange->explanation;
    if (!exchange->sandbox)
        return;
    struct candidate candidate;
    struct facts facts = judge_facts(exchange, NULL, clock_wall(), &candidate);
    explanation->diagnosis =
        policy_diagnose(judge_profile(exchange), exchange->request, &facts, &exchange->verdict);
    inspection_rest(&exchange->body.inspection);
    diagnosis_write(&explanation->diagnosis, &exchange->sandbox->record.values, &explanation->text);
    minted_mask_in(explanation->text.data, explanation->text.len);
    explanation->needs_edit =
        exchange->verdict.refusal.code == REFUSAL_NO_RULE && diagnosis_needs_edit(&explanation->diagnosis);
    explanation->is_background = is_background(exchange);
}

void explanation_drop_diagnosis(struct exchange *exchange)
{
    exchange->explanation.diagnosis = (struct diagnosis){ 0 };
}

void explanation_free(struct exchange *exchange)
{
    buffer_free(&exchange->explanation.text);
}

bool explanation_is_noise(const struct exchange *exchange)
{
    const struct rule *rule = exchange->verdict.rule;
    return exchange->explanation.is_background || (rule && rule->is_quiet);
}

bool explanation_is_quiet(const struct exchange *exchange)
{
    return exchange->explanation.is_background || verdict_is_quiet(&exchange->verdict);
}
