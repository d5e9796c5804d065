// Prism reads this as it loads. It would otherwise answer the worker's messages itself, with HTML.
Object.assign(globalThis, { Prism: { manual: true, disableWorkerMessageHandler: true } });
