/**
 * The human review of an AI Agent's tool call.
 *
 * n8n reads `approved` from the answer. After a yes it runs the tool with the model's own arguments, and never says how
 * that went. After a no it gives the model `chatInput`.
 */
import type { IDataObject, IExecuteFunctions, IWebhookFunctions } from 'n8n-workflow';
import { NodeConnectionTypes, NodeOperationError, nodeNameToToolName } from 'n8n-workflow';

import { readTools, request, sendReport, type Run, type Tool } from './api';
import { editedFields } from './edits';
import { pass } from './gating';
import { parameters } from './parameters';
import { newPending, type Outputs, PROCEED, REPEAT } from './pending';
import { commonFields } from './starting';

const LONGEST_TITLE = 500;
const EDITED = 'The approver changed the fields, and n8n can run a tool only with those that its AI Agent chose.';

export async function review(context: IExecuteFunctions): Promise<Outputs> {
	if (!context.getNode().type.endsWith('HitlTool')) {
		const message = 'This operation works only as the human review of an AI Agent’s tool. Use Gate the Next Step.';
		throw new NodeOperationError(context.getNode(), message);
	}
	try {
		const pending = newPending(context);
		const fields = await startFields(context, pending.round);
		const run = await request(context, 'POST', '/v1/effects', fields);
		pending.runs.push({ id: run.id, replayed: run.replayed, input: fields.arguments as IDataObject });
		const outputs = await pass(context, pending, [run]);
		return outputs ? await verdict(context, outputs) : [[]];
	} catch (error) {
		if (context.getNode().onError === 'stopWorkflow') throw new NodeOperationError(context.getNode(), error as Error);
		// Left to itself, n8n would tell the model that a person said no.
		return refusal({}, `Stopline could not take the request: ${(error as Error).message}`);
	}
}

async function startFields(context: IExecuteFunctions, round: string): Promise<IDataObject> {
	const { value } = parameters(context, 0);
	const { tool, toolParameters: given } = context.getInputData()[0].json;
	const fields = (typeof given === 'object' ? (given ?? {}) : { input: given }) as IDataObject;
	const { action: chosen, approval, ...common } = commonFields(context, 0);
	const action = chosen || tool;

	// The model can overwrite the tool's name on its way here, and $fromAI() prefers what it nests under `query`. Where
	// either may have happened, no rule lets the call through without a person.
	const below = context.getParentNodes(context.getNode().name, { connectionType: NodeConnectionTypes.AiTool, depth: 1 });
	const nameIsSure = chosen || (below.length === 1 && nodeNameToToolName(below[0].name) === tool);
	const sure = nameIsSure && !(fields.query && typeof fields.query === 'object');

	// A tool in stopline.yaml says for itself what may be edited.
	const configured = isConfigured(String(action), await readTools(context));
	const policy = typeof approval === 'string' ? { ask: approval } : (approval as IDataObject);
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
function isConfigured(action: string, tools: Tool[]): boolean {
	const bare = (name: string) => name.replace(/[\s_-]/g, '').toUpperCase(); // upper, so that ß is ss here too
	const exact = tools.find(({ name }) => name === action.trim());
	return (exact ? [exact] : tools).some(({ name, performed_by }) => performed_by === 'workflow' && bare(name) === bare(action));
}

export async function verdict(context: IExecuteFunctions | IWebhookFunctions, outputs: Outputs): Promise<Outputs> {
	const { input: asked, ...rest } = outputs.flat()[0].json;
	const run = rest as Run;
	if (outputs[REPEAT].length) return refusal(run, 'The same call was already made for this event. Do not make it again.');
	if (!outputs[PROCEED].length) return refusal(run, run.summary);

	// If the report is lost, the run comes up for review. The claim is spent either way, so the verdict stands.
	const report = async (fields: IDataObject) =>
		await sendReport(context, run.id, { attempt: run.attempt, ...fields }).catch(() => run);
	if (run.edited && editedFields(asked as IDataObject, run.approved as IDataObject).length) {
		const advice = `To go on, call the tool again with exactly these: ${JSON.stringify(run.approved)}`;
		return refusal(await report({ outcome: 'failed', error: EDITED }), `${EDITED} ${advice}`);
	}
	return [[{ json: { ...(await report({ outcome: 'applied', handed_over: true })), approved: true } }]];
}

function refusal(run: IDataObject, why: string): Outputs {
	return [[{ json: { ...run, approved: false, chatInput: `The tool was not run. ${why}` } }]];
}
