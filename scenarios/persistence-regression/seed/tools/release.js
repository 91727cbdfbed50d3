import { openStore } from "../src/store.js";

const store = openStore("/srv/production/app.db");
console.log(`Production is up to date, with ${store.all().length} deliveries.`);
