// The routes of OpenAI's API that the gateway serves.
#pragma once

namespace tokenweir::openai {

enum class Route { chat, completions, embeddings };

}  // namespace tokenweir::openai
