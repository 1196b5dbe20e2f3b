export { default } from "../shared/same_answer.js";
