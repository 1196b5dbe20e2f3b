// Calls one export of a module in plain Deno, and prints its value and how long the call took.
const [url, name, argument] = Deno.args;
const call = (await import(url))[name];
const began = performance.now();
const value = await call(JSON.parse(argument));
console.log(JSON.stringify({ value, seconds: (performance.now() - began) / 1000 }));
