"use strict";
Object.defineProperty(exports, "__esModule", { value: true });
exports.review = review;
exports.verdict = verdict;
const n8n_workflow_1 = require("n8n-workflow");
const api_1 = require("./api");
const edits_1 = require("./edits");
const gating_1 = require("./gating");
const parameters_1 = require("./parameters");
const pending_1 = require("./pending");
const starting_1 = require("./starting");
const LONGEST_TITLE = 500;
const EDITED = 'The approver changed the fields, and n8n can run a tool only with those that its AI Agent chose.';
async function review(context) {
    if (!context.getNode().type.endsWith('HitlTool')) {
        const message = 'This operation works only as the human review of an AI Agent’s tool. Use Gate the Next Step.';
        throw new n8n_workflow_1.NodeOperationError(context.getNode(), message);
    }
    try {
        const pending = (0, pending_1.newPending)(context);
        const fields = await startFields(context, pending.round);
        const run = await (0, api_1.request)(context, 'POST', '/v1/effects', fields);
        pending.runs.push({ id: run.id, replayed: run.replayed, input: fields.arguments });
        const outputs = await (0, gating_1.pass)(context, pending, [run]);
        return outputs ? await verdict(context, outputs) : [[]];
    }
    catch (error) {
        if (context.getNode().onError === 'stopWorkflow')
            throw new n8n_workflow_1.NodeOperationError(context.getNode(), error);
        // Left to itself, n8n would tell the model that a person said no.
        return refusal({}, `Stopline could not take the request: ${error.message}`);
    }
}
async function startFields(context, round) {
    const { value } = (0, parameters_1.parameters)(context, 0);
    const { tool, toolParameters: given } = context.getInputData()[0].json;
    const fields = (typeof given === 'object' ? (given ?? {}) : { input: given });
    const { action: chosen, approval, ...common } = (0, starting_1.commonFields)(context, 0);
    const action = chosen || tool;
    // The model can overwrite the tool's name on its way here, and $fromAI() prefers what it nests under `query`. Where
    // either may have happened, no rule lets the call through without a person.
    const below = context.getParentNodes(context.getNode().name, { connectionType: n8n_workflow_1.NodeConnectionTypes.AiTool, depth: 1 });
    const nameIsSure = chosen || (below.length === 1 && (0, n8n_workflow_1.nodeNameToToolName)(below[0].name) === tool);
    const sure = nameIsSure && !(fields.query && typeof fields.query === 'object');
    // A tool in stopline.yaml says for itself what may be edited.
    const configured = isConfigured(String(action), await (0, api_1.readTools)(context));
    const policy = typeof approval === 'string' ? { ask: approval } : approval;
    const own = { ...policy, ...(!sure && { ask: 'always', when: [] }), editable: [] };
    // A key that was mapped and found no value is sent as it is, and refused.
    const { id, parameters: written } = context.getNode();
    const call = `n8n-${context.getInstanceId().slice(0, 12)}-${context.getExecutionId()}-${id}-${round}`;
    return {
        ...common,
        idempotency_key: written.idempotency_scope ? undefined : call,
        idempotency_scope: value('idempotency_scope'),
        action,
        arguments: fields,
        title: [...String(value('message')).trim().split('\n')[0]].slice(0, LONGEST_TITLE).join(''),
        approval: configured ? (sure ? approval : 'always') : own,
    };
}
/** As Stopline reads a step's name: a tool of exactly that name, or else a step that differs in case, spaces, - and _. */
function isConfigured(action, tools) {
    const bare = (name) => name.replace(/[\s_-]/g, '').toUpperCase(); // upper, so that ß is ss here too
    const exact = tools.find(({ name }) => name === action.trim());
    return (exact ? [exact] : tools).some(({ name, performed_by }) => performed_by === 'workflow' && bare(name) === bare(action));
}
async function verdict(context, outputs) {
    const { input: asked, ...rest } = outputs.flat()[0].json;
    const run = rest;
    if (outputs[pending_1.REPEAT].length)
        return refusal(run, 'The same call was already made for this event. Do not make it again.');
    if (!outputs[pending_1.PROCEED].length)
        return refusal(run, run.summary);
    // If the report is lost, the run comes up for review. The claim is spent either way, so the verdict stands.
    const report = async (fields) => await (0, api_1.sendReport)(context, run.id, { attempt: run.attempt, ...fields }).catch(() => run);
    if (run.edited && (0, edits_1.editedFields)(asked, run.approved).length) {
        const advice = `To go on, call the tool again with exactly these: ${JSON.stringify(run.approved)}`;
        return refusal(await report({ outcome: 'failed', error: EDITED }), `${EDITED} ${advice}`);
    }
    return [[{ json: { ...(await report({ outcome: 'applied', handed_over: true })), approved: true } }]];
}
function refusal(run, why) {
    return [[{ json: { ...run, approved: false, chatInput: `The tool was not run. ${why}` } }]];
}
