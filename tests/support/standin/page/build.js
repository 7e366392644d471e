// A page that names the Node.js that built it. It fails on request, and if it is handed a secret.
const fs = require("fs");
if (process.env.npm_config_fail_please || process.env.VARIANTKIT_PASSWORD) throw new Error("no page today");
fs.mkdirSync(process.env.PAGE_OUT);
fs.writeFileSync(`${process.env.PAGE_OUT}/index.html`, process.version);
