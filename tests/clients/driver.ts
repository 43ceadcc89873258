// Makes one call with an official SDK for each line of JSON that it reads, and writes the outcome as a line.
// tests/e2e/test_official_sdks.py asks the questions and judges the outcomes.
import { createInterface } from "node:readline";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

type Question = { url: string; key: string; stream: boolean } & (
  | { api: "chat"; body: Omit<OpenAI.ChatCompletionCreateParams, "stream"> }
  | { api: "responses"; body: Omit<OpenAI.Responses.ResponseCreateParams, "stream"> }
  | { api: "messages"; body: Omit<Anthropic.MessageCreateParams, "stream"> }
);

type Outcome =
  { final: unknown; streamed?: string } | { error: { name: string; status: number | null; code: unknown } };

async function ask(question: Question): Promise<Outcome> {
  const options = { apiKey: question.key, maxRetries: 0, timeout: 30_000 };
  let streamed = "";
  const collect = (text: string) => {
    streamed += text;
  };

  if (question.api === "messages") {
    const { messages } = new Anthropic({ baseURL: question.url, ...options });
    if (!question.stream) return { final: await messages.create(question.body) };
    const final = await messages.stream(question.body).on("text", collect).finalMessage();
    return { final, streamed };
  }

  const { chat, responses } = new OpenAI({ baseURL: `${question.url}/v1`, ...options });
  if (question.api === "responses") {
    if (!question.stream) return { final: await responses.create(question.body) };
    const stream = responses.stream(question.body);
    const final = await stream
      .on("response.output_text.delta", ({ delta }) => collect(delta))
      .finalResponse();
    return { final, streamed };
  }

  if (!question.stream) return { final: await chat.completions.create(question.body) };
  const final = await chat.completions.stream(question.body).on("content", collect).finalChatCompletion();
  return { final, streamed };
}

function outcomeOf(error: unknown): Outcome {
  if (error instanceof OpenAI.APIError) {
    return { error: { name: error.constructor.name, status: error.status ?? null, code: error.code } };
  }
  if (error instanceof Anthropic.APIError) {
    const body = error.error as { error?: { code?: string } } | undefined;
    return { error: { name: error.constructor.name, status: error.status ?? null, code: body?.error?.code } };
  }
  return { error: { name: `not an API error: ${error}`, status: null, code: null } };
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await ask(JSON.parse(line)).catch(outcomeOf)));
}
