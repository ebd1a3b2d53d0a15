"use strict";
Object.defineProperty(exports, "__esModule", { value: true });
exports.startBatch = startBatch;
const n8n_workflow_1 = require("n8n-workflow");
const api_1 = require("./api");
const starting_1 = require("./starting");
const timing_1 = require("./timing");
const MOST_ROWS = 2000;
const TOO_MANY = 'Put Loop Over Items before this node, with a Batch Size of 2000, and add {{ $runIndex }} to the end of the Business Key.';
const KEY = ['Business Key', 'Name the whole batch, as in invoices-january, and not one item.'];
const PER_ROW = 'To vary it, switch it to Fixed and write the name of a field in double braces, as in {{id}}.';
const CALLED = {
    idempotency_key: KEY,
    idempotency_scope: KEY,
    url: ['URL', PER_ROW],
    dedupe_key: ['Once Per', PER_ROW],
    subject: ['About Whom'],
    send_at: ['Send At'],
    timezone: ['Time Zone'],
};
// How Stopline opens its refusal of a row.
const BAD_ROW = /^items\.(\d+)(?:\.(\S+))? \(row \d+\): (.*)$/s;
async function startBatch(context, callback_url) {
    const count = context.getInputData().length;
    if (count > MOST_ROWS) {
        const [most, given] = [MOST_ROWS, count].map((number) => number.toLocaleString('en'));
        throw new n8n_workflow_1.NodeOperationError(context.getNode(), `A batch takes up to ${most} items, and there are ${given}. ${TOO_MANY}`);
    }
    const rows = context.getInputData().map((_, item) => rowOf(context, item));
    const { common } = rows[0];
    for (const [item, row] of rows.entries())
        checkAlike(context, item, row.common, common);
    // Rows are matched to items by their place, so the answer must never be a run with other rows.
    const fields = { ...common, items: rows.map(({ own }) => own), on_conflict: 'error', callback_url };
    return await (0, api_1.request)(context, 'POST', '/v1/effects', fields).catch((error) => {
        const [, item, field, words] = BAD_ROW.exec(error.message) ?? [];
        throw item ? refusal(context, Number(item), `${field ? `Its field ${field} is` : 'It is'} refused: ${words}`) : error;
    });
}
function rowOf(context, item) {
    try {
        const { arguments: given, body, ...common } = (0, starting_1.startOf)(context, item).fields;
        return { own: given ?? body, common };
    }
    catch (error) {
        throw new n8n_workflow_1.NodeOperationError(context.getNode(), error, { itemIndex: item });
    }
}
/** Taking the first item's address or approvers for all of them would send some to the wrong place. */
function checkAlike(context, item, own, first) {
    for (const name of Object.keys({ ...first, ...own })) {
        if (name === 'send_at' ? (0, timing_1.isSameTime)(own[name], first[name]) : JSON.stringify(own[name]) === JSON.stringify(first[name]))
            continue;
        const [label, remedy = 'Give all items the same, or switch off Send as One Batch.'] = CALLED[name] ?? [name];
        throw refusal(context, item, `Its ${label} differs from that of the first item, and a batch has only one. ${remedy}`);
    }
}
function refusal(context, item, why) {
    return new n8n_workflow_1.NodeOperationError(context.getNode(), `Nothing was started, because of item ${item + 1}. ${why}`, { itemIndex: item });
}
