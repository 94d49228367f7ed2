// SPDX-License-Identifier: MIT OR Apache-2.0

// Configures ESLint for every module but those that predate it. tsc checks those that have `@ts-check`.

import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';

export default defineConfig(
  globalIgnores(['{books,boxes,data,dom,filters,flame,functions,lanes,main,memory,state,timeline,tree,wording}.js']),
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
);
