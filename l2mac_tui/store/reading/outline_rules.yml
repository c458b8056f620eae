# What ast-grep's own rules miss: exports with no semicolon, and CommonJS.
id: l2mac-ts-constant
language: TypeScript
role: item
symbolType: constant
rule: {kind: export_statement, has: {kind: lexical_declaration}}
name: export
---
id: l2mac-tsx-constant
language: Tsx
role: item
symbolType: constant
rule: {kind: export_statement, has: {kind: lexical_declaration}}
name: export
---
id: l2mac-js-constant
language: JavaScript
role: item
symbolType: constant
rule: {kind: export_statement, has: {kind: lexical_declaration}}
name: export
---
id: l2mac-js-exports
language: JavaScript
role: item
symbolType: constant
rule: {kind: expression_statement, regex: '^(module\.)?exports\b', inside: {kind: program}}
name: export
